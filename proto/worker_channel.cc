#include "proto/worker_channel.h"

#include "kernels/base/limits.h"
#include "proto/convert.h"
#include "proto/transport/descriptors.h"

namespace kjudge {
namespace {

bool ReceiveAll(int socket, std::span<char> bytes, std::vector<FileDescriptor>& attached) {
  while (!bytes.empty()) {
    const ssize_t count = ReceiveWithDescriptors(socket, bytes, attached);
    if (count <= 0) return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

}  // namespace

bool SendFrame(int socket, const google::protobuf::MessageLite& message,
               std::span<const int> attached) {
  const auto length = static_cast<uint32_t>(message.ByteSizeLong());
  std::string frame(reinterpret_cast<const char*>(&length), sizeof(length));
  message.AppendToString(&frame);
  for (std::span<const char> rest = frame; !rest.empty(); attached = {}) {
    const ssize_t count = SendWithDescriptors(socket, rest, attached);
    if (count <= 0) return false;
    rest = rest.subspan(count);
  }
  return true;
}

bool ReceiveFrame(int socket, google::protobuf::MessageLite& message,
                  std::vector<FileDescriptor>& attached) {
  uint32_t length = 0;
  if (!ReceiveAll(socket, {reinterpret_cast<char*>(&length), sizeof(length)}, attached) ||
      length > kMaxMessageBytes) {
    return false;
  }
  std::string body(length, '\0');
  return ReceiveAll(socket, body, attached) && message.ParseFromString(body);
}

void ToProto(const KernelInfo& kernel, worker::Kernel* message) {
  ToProto(kernel.id, message->mutable_id());
  message->set_name(kernel.name);
}

}  // namespace kjudge
