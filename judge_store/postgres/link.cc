#include "judge_store/postgres/link.h"

#include "judge_store/outage.h"
#include "kernels/base/hash.h"

namespace kjudge {

Link::Link(Connect connect, absl::StatusOr<std::unique_ptr<Session>> first)
    : connect_(std::move(connect)),
      session_(first.ok() ? std::move(*first) : nullptr),
      outage_(StoreOutageError(first.status().message())),
      thread_([this](const std::stop_token& stop) { Reconnect(stop); }) {}

Session* Link::session() {
  const std::lock_guard lock(mutex_);
  return session_.get();
}

absl::Status Link::Use(absl::FunctionRef<absl::Status(Session&)> work) {
  const bool was_connected = session() != nullptr;
  absl::Status status = UseOnce(work);
  return was_connected && absl::IsUnavailable(status) ? UseOnce(work) : status;
}

absl::Status Link::UseOnce(absl::FunctionRef<absl::Status(Session&)> work) {
  constexpr std::chrono::seconds kPromptly{1};
  std::unique_lock lock(mutex_);
  if (session_ == nullptr) return outage_;
  lock.unlock();
  absl::Status status = work(*session_);
  if (status.ok() || absl::IsAborted(status) || absl::IsResourceExhausted(status)) return status;
  lock.lock();
  session_.reset();
  outage_ = StoreOutageError(status.message());
  changed_.notify_all();
  changed_.wait_for(lock, kPromptly, [this, before = attempts_] { return attempts_ != before; });
  return StoreOutageError(status.message());
}

void Link::Reconnect(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kFirstPause{50};
  constexpr std::chrono::milliseconds kLongestPause{1000};
  std::unique_lock lock(mutex_);
  for (auto pause = kFirstPause; changed_.wait(lock, stop, [this] {
         return session_ == nullptr;
       }) && !stop.stop_requested();) {
    lock.unlock();
    absl::StatusOr<std::unique_ptr<Session>> opened = connect_(stop);
    lock.lock();
    ++attempts_;
    changed_.notify_all();
    if (opened.ok()) {
      session_ = *std::move(opened);
      pause = kFirstPause;
      continue;
    }
    outage_ = StoreOutageError(opened.status().message());
    // At random, so that a cluster's daemons do not all return at one moment.
    const std::chrono::milliseconds extra(RandomId() % pause.count());
    changed_.wait_for(lock, stop, (pause + extra) / 2, [] { return false; });
    pause = std::min(pause * 2, kLongestPause);
  }
}

}  // namespace kjudge
