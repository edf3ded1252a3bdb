#pragma once

#include "server/sharing/wait.h"
#include "server/tuning/tuner.h"

namespace kjudge {

// A wait for the daemon's own devices to tune a built-in op, and then to check the winner. It ends
// early once the job has a pick.
class BuiltInWait final : public Wait, public TuneWaiter {
 public:
  BuiltInWait(AskerPtr asker, Host& host, TaskLoop& loop, Tuner& tuner)
      : Wait(std::move(asker), host), loop_(loop), tuner_(tuner) {}

  // On a device's thread.
  bool abandoned() const override { return asker()->chooser->abandoned(); }
  void OnProgress(const std::string& /*kernel*/, int /*steps*/) override {}
  void OnTuned(const absl::StatusOr<int>& timed) override;

 private:
  enum class State : uint8_t {
    kArrived,
    kTuning,    // Until the runs end or the time is up.
    kChecking,  // The best kernel is unverified, and its device is checking it.
    kChecked,   // If it failed, the next best is checked in turn.
    kOver,
  };

  bool IsReviewable() const override { return state_ != State::kOver; }
  void Advance() override;
  bool Close() override { return std::exchange(state_, State::kOver) != State::kOver; }

  absl::StatusOr<Next> StepFrom(const Standing& standing);
  absl::Status StartTuning(const Targets& targets, const RankedList& list);
  absl::StatusOr<Next> CheckIfUnverified(const Targets& targets, const Candidate& best);
  void OnChecked(const absl::Status& checked);

  TaskLoop& loop_;
  Tuner& tuner_;
  State state_ = State::kArrived;
  // It stays unverified if there was no room to repeat another host's finding.
  std::optional<ImplId> passed_;
  int runs_left_ = 0;
};

}  // namespace kjudge
