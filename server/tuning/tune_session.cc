#include "server/tuning/tune_session.h"

#include <algorithm>

#include "kernels/core/spelling.h"
#include "server/base/log.h"
#include "server/dispatch/declared_targets.h"
#include "server/dispatch/worth_tuning.h"
#include "server/tuning/entrants.h"

namespace kjudge {
namespace {

// Forgets an external problem's timings, verdicts, wrong results and errors, and has the next
// client time it.
void AddRetime(const TuningParts& parts, const TuneList& list, const CheckedProblem& problem,
               std::vector<Change>& changes) {
  const absl::StatusOr<Answer> before = parts.dispatcher.Rank(problem, list.constraints, list.job);
  if (before.ok()) AddIncumbent(*before, changes);
  const Ledger::View view = parts.ledger.Read();
  const auto stored =
      FindDeclaration(problem, list.constraints, list.job, parts.dispatcher.devices(), view.index);
  // The first is for its result to say. No client could time an imported variant again.
  if (!stored.ok() || (*stored)->declaration.source == kImportSource) return;
  const std::string& device_class = (*stored)->catalogue->class_name();
  const std::string key = ProblemKey(problem);
  changes.push_back({RetimeOrder{device_class, key}});
  for (const UntimedPick* pick : view.index.UntimedPicks(device_class, key))
    changes.push_back({*pick, /*erase=*/true});
  for (const Verdicts* verdicts : view.index.VerdictsOn(device_class, key))
    changes.push_back({*verdicts, /*erase=*/true});
  for (const Observation& observation : view.index.Observations(device_class, key)) {
    const Failure failure = observation.value.failure;
    if (failure != Failure::kCrash && failure != Failure::kHang)
      changes.push_back(Erasure(device_class, key, observation));
  }
}

// It waits for either a device or its listener, so one thread at a time uses it.
class TuneSession final : public TuneWaiter, public std::enable_shared_from_this<TuneSession> {
 public:
  TuneSession(Tuner& tuner, TuneList list, std::vector<ManagedDevice*> devices,
              std::shared_ptr<TuneListener> listener)
      : tuner_(tuner),
        parts_(tuner.parts()),
        list_(std::move(list)),
        devices_(std::move(devices)),
        listener_(std::move(listener)) {}

  void Advance() {
    if (problem_ == list_.problems.size() || abandoned()) {
      listener_->OnEnd(absl::OkStatus());
      return;
    }
    const std::vector<size_t> wanted = DevicesStillWanted();
    const absl::Status status = wanted.empty() ? ReportResult() : SubmitFirst(wanted);
    if (!status.ok()) listener_->OnEnd(status);
  }

  bool abandoned() const override { return listener_->abandoned(); }

  void OnProgress(const std::string& kernel, int steps) override {
    listener_->OnProgress(problem_, kernel, steps);
  }

  void OnTuned(const absl::StatusOr<int>& timed) override {
    if (timed.ok()) {
      tally_.timed += *timed;
      tally_.any_device_served = true;
    } else if (const absl::Status fatal = PassOver(timed.status()); !fatal.ok()) {
      listener_->OnEnd(fatal);
      return;
    }
    ++tally_.device;
    Advance();
  }

 private:
  // Of the problem in hand.
  struct Tally {
    size_t device = 0;
    int timed = 0;
    bool any_device_served = false;
    absl::Status passed_over;
  };

  // A GPU that others have filled is passed over. Any other failure is returned.
  absl::Status PassOver(const absl::Status& failure) {
    const ManagedDevice& device = *devices_[tally_.device];
    if (!device.has_own_memory() || !parts_.ledger.health().ok()) return failure;
    if (!absl::IsResourceExhausted(failure)) return Located(failure, device.name());
    tally_.passed_over = Located(failure, device.name());
    LogWarning(absl::StrCat("did not tune on ", tally_.passed_over.message()));
    return absl::OkStatus();
  }

  // Asked again after each device, whose timings may put the others out of reach.
  std::vector<size_t> DevicesStillWanted() const {
    const CheckedProblem& problem = list_.problems[problem_];
    if (problem.external() || tally_.device == devices_.size()) return {};
    absl::StatusOr<Answer> answer;
    if (list_.constraints.placements.empty() && devices_.size() > 1) {
      answer = parts_.dispatcher.Rank(problem, list_.constraints, {}, Detail::kRetained,
                                      list_.force ? Purpose(ForRetiming{}) : ForPick{});
    }
    std::vector<size_t> wanted;
    for (size_t i = tally_.device; i < devices_.size(); ++i) {
      if (!answer.ok() || IsWorthTuning(answer->list, devices_[i]->name())) wanted.push_back(i);
    }
    return wanted;
  }

  absl::Status SubmitFirst(const std::vector<size_t>& wanted) {
    tally_.device = wanted[0];
    TuneOrder order{list_.problems[problem_].Canonical(), list_.constraints.requirements,
                    list_.force};
    if (list_.budget.count() > 0) {
      // What an easy problem leaves unused goes to those after it.
      const auto runs_left =
          static_cast<int64_t>((list_.problems.size() - problem_) * wanted.size());
      order.budget =
          (list_.budget - (std::chrono::steady_clock::now() - list_.started)) / runs_left;
    }
    return tuner_.Submit(*devices_[tally_.device], std::move(order),
                         std::chrono::duration<double>(list_.budget).count(), shared_from_this());
  }

  absl::Status ReportResult() {
    const Tally tally = std::exchange(tally_, {});
    if (!tally.any_device_served) KJ_RETURN_IF_ERROR(tally.passed_over);
    TunedProblem tuned{.timed = tally.timed};
    KJ_ASSIGN_OR_RETURN(
        tuned.answer, parts_.dispatcher.Rank(list_.problems[problem_], list_.constraints, list_.job,
                                             Detail::kRejections));
    if (parts_.ledger.progress().unstored > 0)
      tuned.not_stored = std::string(parts_.ledger.health().message());
    listener_->OnResult(problem_++, tuned, [self = shared_from_this()] { self->Advance(); });
    return absl::OkStatus();
  }

  Tuner& tuner_;
  const TuningParts& parts_;
  TuneList list_;
  std::vector<ManagedDevice*> devices_;
  std::shared_ptr<TuneListener> listener_;
  size_t problem_ = 0;
  Tally tally_;
};

}  // namespace

absl::Status StartTuneSession(Tuner& tuner, TuneList list, std::shared_ptr<TuneListener> listener) {
  const TuningParts& parts = tuner.parts();
  std::vector<Change> retimes;
  for (const CheckedProblem& problem : list.problems) {
    if (!problem.external()) {
      const absl::Status fits = parts.memory.CheckWithinLimit(problem.Canonical().TensorBytes());
      if (!fits.ok()) return Located(fits, FormatProblem(problem));
    } else if (list.force) {
      AddRetime(parts, list, problem, retimes);
    }
  }
  std::vector<ManagedDevice*> devices;
  if (!std::ranges::all_of(list.problems, &CheckedProblem::external)) {
    KJ_ASSIGN_OR_RETURN(devices, parts.dispatcher.DevicesFor(list.constraints.placements));
  }
  if (!retimes.empty()) KJ_RETURN_IF_ERROR(parts.ledger.Write(std::move(retimes)));
  std::make_shared<TuneSession>(tuner, std::move(list), std::move(devices), std::move(listener))
      ->Advance();
  return absl::OkStatus();
}

}  // namespace kjudge
