#pragma once

#include <sys/types.h>

#include <span>
#include <vector>

#include "kernels/base/file_descriptor.h"

namespace kjudge {

// One sendmsg or recvmsg on a Unix socket, with up to a descriptor for each tensor of a problem.
// Both are repeated when a signal interrupts them, and return what the system call does.
ssize_t SendWithDescriptors(int socket, std::span<const char> bytes, std::span<const int> attached,
                            int flags = 0);
ssize_t ReceiveWithDescriptors(int socket, std::span<char> bytes,
                               std::vector<FileDescriptor>& attached, int flags = 0);

}  // namespace kjudge
