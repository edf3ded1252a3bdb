#include "proto/worker_channel.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "kernels/core/checked_math.h"
#include "kernels/core/limits.h"
#include "kernels/core/mapping.h"

namespace kjudge {
namespace {

// One sendmsg or recvmsg, with room for one descriptor.
struct Transfer {
  explicit Transfer(std::span<char> bytes) : data{bytes.data(), bytes.size()} {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  iovec data;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

bool ReceiveAll(int socket, std::span<char> bytes, FileDescriptor* attached) {
  while (!bytes.empty()) {
    Transfer transfer(bytes);
    const ssize_t count = recvmsg(socket, &transfer.header, MSG_CMSG_CLOEXEC);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes = bytes.subspan(count);
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&transfer.header);
        rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
      FileDescriptor received(fd);
      if (attached != nullptr) *attached = std::move(received);
    }
  }
  return true;
}

}  // namespace

bool SendFrame(int socket, const google::protobuf::MessageLite& message, int attached) {
  const auto length = static_cast<uint32_t>(message.ByteSizeLong());
  std::string frame(reinterpret_cast<const char*>(&length), sizeof(length));
  message.AppendToString(&frame);
  for (std::span<char> rest = frame; !rest.empty();) {
    Transfer transfer(rest);
    if (attached >= 0 && rest.size() == frame.size()) {
      const cmsghdr rights{
          .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
      std::memcpy(transfer.control.data(), &rights, sizeof(rights));
      std::memcpy(transfer.control.data() + CMSG_LEN(0), &attached, sizeof(attached));
    } else {
      transfer.header.msg_controllen = 0;
    }
    const ssize_t count = sendmsg(socket, &transfer.header, MSG_NOSIGNAL);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    rest = rest.subspan(count);
  }
  return true;
}

bool ReceiveFrame(int socket, google::protobuf::MessageLite& message, FileDescriptor* attached) {
  uint32_t length = 0;
  if (!ReceiveAll(socket, {reinterpret_cast<char*>(&length), sizeof(length)}, attached) ||
      length > kMaxMessageBytes) {
    return false;
  }
  std::string body(length, '\0');
  return ReceiveAll(socket, body, attached) && message.ParseFromString(body);
}

TensorLayout::TensorLayout(const CheckedProblem& problem, std::span<const int64_t> buffer_bytes)
    : output_bytes(DenseBytes(problem.output())) {
  int64_t end = 0;
  for (const int64_t bytes : buffer_bytes) {
    input_offsets.push_back(end);
    end = RoundUp(end + bytes, kFullAlignment);
  }
  output_offset = RoundUp(end, Mapping::PageBytes());
}

}  // namespace kjudge
