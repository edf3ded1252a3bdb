#pragma once

#include "kernels/runtime/backend.h"

namespace kjudge {

// "testgpu:0" and so on: cards of one class, for testing all that surrounds a GPU's kernels. A card
// has memory that the host cannot read, a link that takes real time, and a clock that only its
// kernels move. Those are the references of add, neg and matmul in f32, named "test/gpu". The
// product's finds "test/gpu@tile8", "@tile16" (the fastest) and "@tile32" (which declines).
//
// neg loses the device on 5,000 elements, and on 6,000 if it can delete $KJUDGE_TEST_FUSE. On 7,000
// it waits until that file is gone, on 8,000 it declines, and on 8,500 it writes nothing. On 9,000
// it also writes just after its output, and on 9,500 just before.
struct TestGpuOptions {
  int cards = 1;
  int64_t memory_bytes = 256 << 20;
  int64_t largest_buffer_bytes = 64 << 20;
  // Where it exists, it holds the number of bytes that other processes have taken on card 0.
  std::string others_file;
  int slow_link_card = -1;  // Its latency is 10 ms, not 0.2.
  int broken_card = -1;     // It does not open.
};

Backend TestGpuBackend(const TestGpuOptions& options = {});

}  // namespace kjudge
