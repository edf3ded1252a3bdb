#include "server/sharing/wait.h"

#include <algorithm>

namespace kjudge {

void Wait::Review() {
  if (IsReviewable() && !asker_->chooser->abandoned()) Advance();
}

void Wait::TakeStep(const absl::StatusOr<Next>& next, Standing&& standing) {
  if (!next.ok()) {
    End(next.status());
  } else if (*next == Next::kPick) {
    End(std::move(standing));
  } else if (*next != Next::kAwaitReply) {
    Pause(*next);
  }
}

void Wait::Pause(Next how) {
  constexpr std::chrono::seconds kHeartbeat{1};
  TurnTo(Effort::Activity::kWaiting);
  if (const Clock::time_point now = Clock::now(); now >= next_review_) {
    if (how == Next::kReviewLater) asker_->chooser->OnWaiting();
    next_review_ = now + kHeartbeat;
    if (now < asker_->deadline) next_review_ = std::min(next_review_, asker_->deadline);
  }
  host_.WakeBy(next_review_);
}

void Wait::OnTimer() { Clock::now() >= next_review_ ? Review() : host_.WakeBy(next_review_); }

void Wait::End(absl::StatusOr<Standing> standing) {
  const std::shared_ptr<Wait> self = shared_from_this();  // The host lets go of it.
  TurnTo(Effort::Activity::kNeither);
  if (Close()) host_.Conclude(asker_, std::move(standing), effort_);
}

}  // namespace kjudge
