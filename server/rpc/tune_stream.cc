#include <cmath>

#include "kernels/core/spelling.h"
#include "proto/convert_sharing.h"
#include "server/base/log.h"
#include "server/dispatch/declared_targets.h"
#include "server/dispatch/worth_tuning.h"
#include "server/rpc/handlers.h"
#include "server/rpc/streams.h"
#include "server/tuning/incumbents.h"

namespace kjudge {
namespace {

// Tunes each problem on each device in turn. The next starts only when the last one's result has
// been sent, so a caller that stops reading holds one message.
class TuneStream final : public SharedStream<grpc::ServerWriteReactor<v1::TuneEvent>, TuneStream>,
                         public TuneWaiter {
 public:
  explicit TuneStream(Daemon& daemon) : daemon_(daemon) {}

  void Begin(const v1::TuneRequest& request) {
    const absl::Status status = Read(request);
    const std::lock_guard lock(mutex_);
    if (status.ok()) {
      Advance();
    } else {
      EndLocked(status);
    }
  }

  bool abandoned() const override { return ended_; }

  void OnProgress(const std::string& kernel, int steps) override {
    const std::lock_guard lock(mutex_);
    if (writing_ || ended_) return;
    event_.mutable_progress()->set_kernel(kernel);
    event_.mutable_progress()->set_steps(steps);
    Send();
  }

  void OnTuned(const absl::StatusOr<int>& timed) override {
    const std::lock_guard lock(mutex_);
    if (timed.ok()) {
      timed_ += *timed;
      any_device_served_ = true;
    } else if (!PassesOver(*devices_[device_], timed.status())) {
      return;
    }
    ++device_;
    tuning_ = false;
    Advance();
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    writing_ = false;
    if (!ok) EndLocked(absl::CancelledError("the caller is gone"));
    Advance();
  }

 private:
  // A GPU that others have filled is passed over. Any other failure ends the stream.
  bool PassesOver(const ManagedDevice& device, const absl::Status& failure) {
    if (!device.has_own_memory() || !daemon_.ledger().health().ok()) {
      EndLocked(failure);
    } else if (absl::IsResourceExhausted(failure)) {
      passed_over_ = Located(failure, device.name());
      LogWarning(absl::StrCat("did not tune on ", passed_over_.message()));
    } else {
      EndLocked(Located(failure, device.name()));
    }
    return !ended_;
  }

  absl::Status Read(const v1::TuneRequest& request) {
    constexpr double kLongestBudget = 1e7;
    KJ_ASSIGN_OR_RETURN(problems_, FromProto(request.problems()));
    KJ_ASSIGN_OR_RETURN(constraints_, FromProto(request.constraints()));
    KJ_ASSIGN_OR_RETURN(job_, JobFromProto(request.constraints()));
    if (!(request.budget_seconds() >= 0))
      return Invalid("the budget must be 0 or more seconds, got ", request.budget_seconds());
    if (request.budget_seconds() > 0) {
      budget_ = std::chrono::nanoseconds(
          SaturatingRound(std::min(request.budget_seconds(), kLongestBudget) * 1e9));
    }
    force_ = request.force();
    bool built_in = false;
    for (const CheckedProblem& problem : problems_) {
      if (problem.external()) continue;
      built_in = true;
      const absl::Status fits =
          daemon_.memory().CheckWithinLimit(problem.Canonical().TensorBytes());
      if (!fits.ok()) return Located(fits, FormatProblem(problem));
    }
    if (built_in) {
      KJ_RETURN_IF_ERROR(CheckSameMachine(constraints_, request.machine_id()));
      KJ_ASSIGN_OR_RETURN(devices_, daemon_.dispatcher().DevicesFor(constraints_.placements));
    }
    std::vector<Change> retimes = force_ ? ExternalRetimes() : std::vector<Change>{};
    return retimes.empty() ? absl::OkStatus() : daemon_.ledger().Write(std::move(retimes));
  }

  std::vector<Change> ExternalRetimes() const {
    std::vector<Change> changes;
    for (const CheckedProblem& problem : problems_) {
      if (!problem.external()) continue;
      const auto before = daemon_.dispatcher().Rank(problem, constraints_, {.job = &job_});
      if (before.ok()) AddIncumbent(*before, changes);
      const Ledger::View view = daemon_.ledger().Read();
      const auto stored =
          FindDeclaration(problem, constraints_, job_, daemon_.devices(), view.index);
      // The first is for its result to say. No client could time an imported variant again.
      if (!stored.ok() || (*stored)->declaration.source == kImportSource) continue;
      std::ranges::move(
          RetimeChanges(view.index, (*stored)->catalogue->class_name(), ProblemKey(problem)),
          std::back_inserter(changes));
    }
    return changes;
  }

  void Advance() {
    if (writing_ || tuning_ || ended_) return;
    if (problem_ == problems_.size()) {
      EndLocked(absl::OkStatus());
      return;
    }
    const std::vector<size_t> wanted = DevicesStillWanted();
    if (const absl::Status status = wanted.empty() ? SendResult() : SubmitFirst(wanted);
        !status.ok())
      EndLocked(status);
  }

  // Asked again after each device, whose timings may put the others out of reach.
  std::vector<size_t> DevicesStillWanted() const {
    if (problems_[problem_].external() || device_ == devices_.size()) return {};
    absl::StatusOr<Answer> answer;
    if (constraints_.placements.empty() && devices_.size() > 1) {
      answer =
          daemon_.dispatcher().Rank(problems_[problem_], constraints_, {.retry_failures = force_});
    }
    std::vector<size_t> wanted;
    for (size_t i = device_; i < devices_.size(); ++i) {
      if (!answer.ok() || IsWorthTuning(answer->list, devices_[i]->name())) wanted.push_back(i);
    }
    return wanted;
  }

  absl::Status SubmitFirst(const std::vector<size_t>& wanted) {
    device_ = wanted[0];
    TuneOrder order{problems_[problem_].Canonical(), constraints_.requirements, force_};
    if (budget_) {
      // What an easy problem leaves unused goes to those after it.
      const auto runs_left = static_cast<int64_t>((problems_.size() - problem_) * wanted.size());
      order.budget = (*budget_ - (std::chrono::steady_clock::now() - started_)) / runs_left;
    }
    tuning_ = true;
    return daemon_.tuner().Submit(
        *devices_[device_], std::move(order),
        std::chrono::duration<double>(budget_.value_or(std::chrono::nanoseconds())).count(),
        shared_from_this());
  }

  absl::Status SendResult() {
    if (!any_device_served_) KJ_RETURN_IF_ERROR(passed_over_);
    KJ_ASSIGN_OR_RETURN(const Answer answer,
                        daemon_.dispatcher().Rank(problems_[problem_], constraints_,
                                                  {.detail = Detail::kRejections, .job = &job_}));
    event_.Clear();
    ToProto(answer, daemon_, event_.mutable_result()->mutable_ranked());
    event_.mutable_result()->set_timed(std::exchange(timed_, 0));
    if (daemon_.ledger().progress().unstored > 0)
      event_.mutable_result()->set_not_stored(std::string(daemon_.ledger().health().message()));
    Send();
    ++problem_;
    device_ = 0;
    any_device_served_ = false;
    passed_over_ = absl::OkStatus();
    return absl::OkStatus();
  }

  void Send() {
    event_.set_problem(static_cast<int>(problem_));
    writing_ = true;
    StartWrite(&event_);
  }

  Daemon& daemon_;
  std::vector<CheckedProblem> problems_;
  Constraints constraints_;
  JobEpoch job_;
  std::vector<ManagedDevice*> devices_;
  std::optional<std::chrono::nanoseconds> budget_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  bool force_ = false;

  size_t problem_ = 0;
  size_t device_ = 0;
  int timed_ = 0;
  bool any_device_served_ = false;
  absl::Status passed_over_;
  bool tuning_ = false;
  bool writing_ = false;
  v1::TuneEvent event_;
};

}  // namespace

grpc::ServerWriteReactor<v1::TuneEvent>* OpenTuneStream(Daemon& daemon, TaskPool& pool,
                                                        const v1::TuneRequest& request) {
  const auto stream = TuneStream::Create(daemon);
  // With a copy, since a cancelled call takes its request away.
  const absl::Status queued = pool.Submit([stream, request] { stream->Begin(request); });
  if (!queued.ok()) stream->End(queued);
  return stream.get();
}

}  // namespace kjudge
