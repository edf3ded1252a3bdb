#include "kernels/base/limits.h"
#include "server/rpc/streams.h"

namespace kjudge {
namespace {

class WatchStream final
    : public SharedStream<grpc::ServerWriteReactor<v1::Invalidation>, WatchStream>,
      public InvalidationHub::Watcher {
 public:
  WatchStream(Daemon& daemon, JobKeeper::Attendance job) : daemon_(daemon), job_(std::move(job)) {}

  void Wake() override {
    const std::lock_guard lock(mutex_);
    if (writing_ || ended_) return;
    const std::optional<Invalidation> next = daemon_.invalidations().Take(*this);
    if (!next) return;
    message_.mutable_revision()->set_instance(daemon_.instance());
    message_.mutable_revision()->set_count(next->generation);
    message_.set_reset(next->reset);
    message_.mutable_watch_keys()->Assign(next->keys.begin(), next->keys.end());
    writing_ = true;
    StartWrite(&message_);
  }

  void Dismiss() override { End(StoppingError()); }

  void OnWriteDone(bool ok) override {
    if (!ok) End(absl::CancelledError("the watcher is gone"));
    {
      const std::lock_guard lock(mutex_);
      writing_ = false;
    }
    Wake();
  }

  void OnDone() override {
    daemon_.invalidations().Remove(this);
    SharedStream::OnDone();
  }

 private:
  Daemon& daemon_;
  JobKeeper::Attendance job_;
  v1::Invalidation message_;
  bool writing_ = false;
};

}  // namespace

grpc::ServerWriteReactor<v1::Invalidation>* OpenWatchStream(Daemon& daemon, const Caller& caller,
                                                            const v1::WatchRequest& request) {
  // Keeping a job from expiring is a write.
  const bool keeps_a_job = caller.role >= Role::kWrite && request.job().size() <= kMaxNameBytes;
  const auto stream = WatchStream::Create(
      daemon, keeps_a_job ? daemon.coordinator().Attend(request.job()) : nullptr);
  const absl::Status added =
      daemon.invalidations().Add(stream, [&daemon] { return daemon.ledger().Read().generation; });
  if (!added.ok()) stream->End(added);
  return stream.get();
}

}  // namespace kjudge
