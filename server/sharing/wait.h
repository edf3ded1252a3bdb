#pragma once

#include <memory>

#include "server/base/task_loop.h"
#include "server/sharing/choice.h"
#include "server/sharing/job_keeper.h"
#include "server/sharing/job_meter.h"

namespace kjudge {

// Someone who asked for a pick. Its methods are called on any thread, and must not block.
class Chooser {
 public:
  virtual ~Chooser() = default;
  virtual bool abandoned() const = 0;
  virtual void OnWaiting() = 0;
  virtual void OnLease(const LeaseOrder& order) = 0;
  // The last call.
  virtual void OnChosen(const absl::StatusOr<Chosen>& chosen) = 0;
};

// One call of Choose.
struct Asker {
  Choice choice;
  std::shared_ptr<Chooser> chooser;
  JobKeeper::Attendance attendance;
  TaskLoop::Clock::time_point deadline;  // Of its wait for tuning.
};
using AskerPtr = std::shared_ptr<const Asker>;

// An asker's wait for tuning: what BuiltInWait and LeaseWait share. Only the coordinator's thread
// may use it, and no method waits for anything.
class Wait : public std::enable_shared_from_this<Wait> {
 public:
  using Clock = TaskLoop::Clock;
  using Standing = Choice::Standing;

  class Host {
   public:
    virtual ~Host() = default;
    // OnTimer is to be called by then.
    virtual void WakeBy(Clock::time_point time) = 0;
    // The wait is over, with the ranking to pick from or an error.
    virtual void Conclude(const AskerPtr& asker, absl::StatusOr<Standing> standing,
                          const Effort& effort) = 0;
  };

  Wait(AskerPtr asker, Host& host) : asker_(std::move(asker)), host_(host) {}
  virtual ~Wait() = default;

  // Ranks again, and takes the step that follows from that.
  void Review();
  void OnTimer();
  virtual void OnLeaseEnded() {}
  virtual void OnCallerGone() { End(absl::CancelledError("the caller is gone")); }
  void End(absl::StatusOr<Standing> standing);

 protected:
  enum class Next : uint8_t {
    kReviewLater,     // Meanwhile the caller is told that it is waiting.
    kReviewSilently,  // It is behind a store that hangs, so its own timeout is to apply.
    kAwaitReply,      // Of another thread.
    kPick,
  };

  virtual bool IsReviewable() const = 0;
  virtual void Advance() = 0;
  // Enters the last state. False if it was there already.
  virtual bool Close() = 0;

  // A pick is from that ranking.
  void TakeStep(const absl::StatusOr<Next>& next, Standing&& standing);
  // Has it reviewed again within a second.
  void Pause(Next how);

  const AskerPtr& asker() const { return asker_; }
  const Choice& choice() const { return asker_->choice; }
  bool IsInTime() const { return Clock::now() < asker_->deadline; }
  // Gives the time from here on to that activity.
  void TurnTo(Effort::Activity activity) { effort_.TurnTo(activity, Clock::now()); }
  void NoteTimed() { effort_.timed = true; }
  template <typename Derived>
  std::shared_ptr<Derived> Share(Derived* self) {
    return {shared_from_this(), self};
  }

 private:
  AskerPtr asker_;
  Host& host_;
  Clock::time_point next_review_;
  Effort effort_;
};

}  // namespace kjudge
