#pragma once

#include <iostream>
#include <memory>

#include "client/cli/files/replace_file.h"
#include "client/cli/plain_streams.h"
#include "client/transport/connection.h"
#include "kjudge/v1/store.pb.h"

namespace kjudge {

// One call to a service that reads the whole store. It has no deadline, since that takes minutes.
template <typename Service>
class LongCall {
 public:
  explicit LongCall(const Client& client) : connection_(client.connection()) {}

  absl::Status Begin() {
    KJ_RETURN_IF_ERROR(connection_.BeginStream(context_, std::nullopt));
    stub_ = Service::NewStub(connection_.channel());
    return absl::OkStatus();
  }

  template <typename Method, typename Request, typename Response>
  absl::Status Ask(Method method, const Request& request, Response& response) {
    KJ_RETURN_IF_ERROR(Begin());
    return Outcome((stub().*method)(&context_, request, &response));
  }

  // Receives a file into `path`, or with an empty one into standard output.
  template <typename Method, typename Request>
  absl::Status Download(Method method, const Request& request, const std::string& path) {
    KJ_RETURN_IF_ERROR(Begin());
    const auto receive = [&](WriteBytes write) {
      return Receive(*(stub().*method)(&context_, request), write);
    };
    return path.empty() ? receive(WriteToStandardOutput) : ReplaceFileDurably(path, receive);
  }

  absl::Status Outcome(const grpc::Status& status) const { return connection_.Outcome(status); }
  Service::Stub& stub() { return *stub_; }
  grpc::ClientContext* context() { return &context_; }

 private:
  static absl::Status WriteToStandardOutput(std::span<const std::byte> bytes) {
    return WriteExactly(std::cout, {reinterpret_cast<const char*>(bytes.data()), bytes.size()})
               ? absl::OkStatus()
               : absl::InternalError("cannot write to standard output");
  }

  absl::Status Receive(grpc::ClientReader<v1::FilePart>& reader, WriteBytes write) {
    absl::Status written;
    for (v1::FilePart part; written.ok() && reader.Read(&part);)
      written = write(std::as_bytes(std::span(part.data())));
    if (!written.ok()) context_.TryCancel();
    written.Update(Outcome(reader.Finish()));
    return written;
  }

  Connection& connection_;
  grpc::ClientContext context_;
  std::unique_ptr<typename Service::Stub> stub_;
};

}  // namespace kjudge
