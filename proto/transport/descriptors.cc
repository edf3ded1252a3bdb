#include "proto/transport/descriptors.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "kernels/base/limits.h"

namespace kjudge {
namespace {

constexpr size_t kMostDescriptors = kMaxOperands + 1;

struct Transfer {
  Transfer(const char* bytes, size_t size) : data{const_cast<char*>(bytes), size} {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  iovec data;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostDescriptors * sizeof(int))> control{};
  msghdr header{};
};

template <typename Call>
ssize_t Uninterrupted(const Call& call) {
  ssize_t count = call();
  while (count < 0 && errno == EINTR) count = call();
  return count;
}

}  // namespace

ssize_t SendWithDescriptors(int socket, std::span<const char> bytes, std::span<const int> attached,
                            int flags) {
  if (attached.size() > kMostDescriptors) {
    errno = EINVAL;
    return -1;
  }
  Transfer transfer(bytes.data(), bytes.size());
  transfer.header.msg_controllen = attached.empty() ? 0 : CMSG_SPACE(attached.size_bytes());
  if (!attached.empty()) {
    const cmsghdr rights{.cmsg_len = CMSG_LEN(attached.size_bytes()),
                         .cmsg_level = SOL_SOCKET,
                         .cmsg_type = SCM_RIGHTS};
    std::memcpy(transfer.control.data(), &rights, sizeof(rights));
    std::memcpy(transfer.control.data() + CMSG_LEN(0), attached.data(), attached.size_bytes());
  }
  return Uninterrupted([&] { return sendmsg(socket, &transfer.header, flags | MSG_NOSIGNAL); });
}

ssize_t ReceiveWithDescriptors(int socket, std::span<char> bytes,
                               std::vector<FileDescriptor>& attached, int flags) {
  Transfer transfer(bytes.data(), bytes.size());
  const ssize_t count =
      Uninterrupted([&] { return recvmsg(socket, &transfer.header, flags | MSG_CMSG_CLOEXEC); });
  const cmsghdr* rights = count < 0 ? nullptr : CMSG_FIRSTHDR(&transfer.header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return count;
  for (size_t at = CMSG_LEN(0); at + sizeof(int) <= rights->cmsg_len; at += sizeof(int)) {
    int fd = -1;
    std::memcpy(&fd, transfer.control.data() + at, sizeof(fd));
    attached.emplace_back(fd);
  }
  return count;
}

}  // namespace kjudge
