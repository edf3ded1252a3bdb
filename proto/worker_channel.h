#pragma once

#include <span>
#include <vector>

#include "kernels/core/file_descriptor.h"
#include "kernels/core/problem.h"
#include "kjudge/worker/worker.pb.h"

namespace kjudge {

// A worker's end of its socket pair.
inline constexpr int kWorkerSocket = 3;
// A worker's exit status when a library gave up for lack of memory or threads.
inline constexpr int kOutOfResourcesStatus = 75;

// Each frame is a 32-bit length and a message, and may carry a descriptor. Both return false when
// the other end is gone.
bool SendFrame(int socket, const google::protobuf::MessageLite& message, int attached = -1);
bool ReceiveFrame(int socket, google::protobuf::MessageLite& message,
                  FileDescriptor* attached = nullptr);

// Where a Run's tensors lie in the memory that the daemon and the worker share.
struct TensorLayout {
  static constexpr int64_t kGuardBytes = 4096;

  TensorLayout(const CheckedProblem& problem, std::span<const int64_t> buffer_bytes);

  int64_t total_bytes() const { return output_offset + output_bytes + kGuardBytes; }

  std::vector<int64_t> input_offsets;
  int64_t output_offset = 0;  // On a page boundary, so that the inputs can be mapped read-only.
  int64_t output_bytes = 0;
};

}  // namespace kjudge
