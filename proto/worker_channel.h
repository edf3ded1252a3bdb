#pragma once

#include <google/protobuf/message_lite.h>

#include <span>
#include <vector>

#include "kernels/base/file_descriptor.h"
#include "kernels/core/kernel_info.h"
#include "kjudge/worker/worker.pb.h"

namespace kjudge {

// A worker's end of its socket pair.
inline constexpr int kWorkerSocket = 3;
// A worker's exit status when a library gave up for lack of memory or threads.
inline constexpr int kOutOfResourcesStatus = 75;

// Each frame is a 32-bit length and a message, and may carry descriptors. Both return false when
// the other end is gone.
bool SendFrame(int socket, const google::protobuf::MessageLite& message,
               std::span<const int> attached = {});
bool ReceiveFrame(int socket, google::protobuf::MessageLite& message,
                  std::vector<FileDescriptor>& attached);

void ToProto(const KernelInfo& kernel, worker::Kernel* message);

}  // namespace kjudge
