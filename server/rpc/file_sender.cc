#include "proto/file_parts.h"
#include "server/rpc/streams.h"

namespace kjudge {
namespace {

class FileSender final : public SharedStream<grpc::ServerWriteReactor<v1::FilePart>, FileSender> {
 public:
  bool ended() const { return ended_; }

  void Send(absl::StatusOr<std::fstream> file) {
    if (!file.ok()) {
      End(file.status());
      return;
    }
    file_ = *std::move(file);
    OnWriteDone(true);
  }

  void OnWriteDone(bool ok) override {
    std::string& data = *part_.mutable_data();
    data.resize(kFilePartBytes);
    data.resize(file_.read(data.data(), std::ssize(data)).gcount());
    const std::lock_guard lock(mutex_);
    if (!ok) EndLocked(absl::CancelledError("the caller is gone"));
    if (file_.bad()) EndLocked(absl::InternalError("the daemon cannot read its working copy"));
    if (data.empty()) EndLocked(absl::OkStatus());
    if (!ended_) StartWrite(&part_);
  }

 private:
  std::fstream file_;
  v1::FilePart part_;
};

}  // namespace

grpc::ServerWriteReactor<v1::FilePart>* SendFile(
    Reception& reception, grpc::CallbackServerContext* context, TaskPool& pool,
    const std::function<absl::StatusOr<std::fstream>(Archive::Stop)>& make) {
  return reception.Stream(context, {{Resource::kCalls}}, [&](const Caller&) {
    const auto stream = FileSender::Create();
    const absl::Status queued = pool.Submit([stream, make] {
      if (!stream->ended()) stream->Send(make([&stream] { return stream->ended(); }));
    });
    if (!queued.ok()) stream->End(queued);
    return static_cast<grpc::ServerWriteReactor<v1::FilePart>*>(stream.get());
  });
}

}  // namespace kjudge
