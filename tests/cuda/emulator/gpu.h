#pragma once

// A GPU on the host, behind the CUDA runtime's own functions (runtime.cc). Streams do nothing until
// something waits for them, which is the latest order that CUDA allows. Not thread-safe.

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "tests/cuda/emulator/address_space.h"

// The runtime leaves its handles' types undefined.
// NOLINTBEGIN(readability-identifier-naming)
struct CUstream_st {
  std::deque<std::function<void()>> queued;
};
struct CUevent_st {
  cudaStream_t pending_on = nullptr;
  int records = 0;
  uint64_t time_ns = 0;
};
struct CUmemPoolHandle_st {
  uint64_t reserved = 0;
  uint64_t used = 0;
};
// NOLINTEND(readability-identifier-naming)

namespace kjudge::emulator {

// What a kernel's address points at.
struct KernelEntry {
  int most_threads = 0;
  size_t parameter_bytes = 0;
  void (*run)(const void* parameters, int64_t block) = nullptr;
};

// The defaults have an H100's geometry.
struct Settings {
  int multiprocessors = 132;
  int cache_bytes = 50 << 20;
  size_t memory_bytes = size_t{80} << 30;
  int most_blocks = INT32_MAX;  // Of a grid.
  // Unless 0, only so many of each grid's last blocks run, and new memory is zeros and not NaN.
  int64_t last_blocks = 0;
  uint64_t other_process_ns = 0;  // The length of its turns, which come every 2 ms.
  int failing_call = 0;           // Counts from 1.
  bool has_pools = true;
};

struct LaunchRecord {
  int64_t blocks = 0;
  int threads = 0;
  cudaStream_t stream = nullptr;
  // The bytes of global memory that moved, by the width of the access.
  std::array<int64_t, 17> loaded{};
  std::array<int64_t, 17> stored{};
};

// The clock moves only by this for each block, and when a kernel reads it.
inline constexpr uint64_t kBlockNs = 100;

// The machine's one GPU while it lives.
struct Gpu {
  explicit Gpu(const Settings& chosen = {});
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  // Loses the device, as a real fault does.
  void Fault(cudaError_t error, const std::string& why);
  void Step(cudaStream_t stream) const;
  void Drain(cudaStream_t stream) const;
  void RunGrid(const KernelEntry& kernel, const void* parameters, int64_t first_block,
               size_t shared_bytes, const LaunchRecord& launch);
  uint64_t ReadClock();

  bool Admits(const void* address, size_t bytes) {
    if (reinterpret_cast<uintptr_t>(address) % bytes == 0 && memory.Holds(address, bytes))
      return true;
    FaultOnAccess(address, bytes);
    return false;
  }
  void FaultOnAccess(const void* address, size_t bytes);

  static inline Gpu* current = nullptr;

  Settings settings;
  AddressSpace memory;
  std::map<void*, std::pair<cudaMemPool_t, size_t>> owners;  // The pool may be null.
  size_t reserved_bytes = 0;
  std::set<cudaStream_t> streams;
  int handles = 0;  // Streams, events, pools and pinned buffers that are not yet destroyed.
  void* context = nullptr;
  int calls = 0;
  cudaError_t lost = cudaSuccess;
  std::string complaint;  // The first fault, or the first misuse of the runtime.
  std::vector<LaunchRecord> launches;
  LaunchRecord* running = nullptr;
  std::vector<std::byte> shared;
  uint64_t now_ns = 0;
  uint64_t watched_ns = 0;
};

}  // namespace kjudge::emulator
