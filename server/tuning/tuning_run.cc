#include "server/tuning/tuning_run.h"

#include <algorithm>

#include "kernels/core/found_kernel.h"
#include "kernels/core/spelling.h"
#include "server/records/findings.h"

namespace kjudge {
namespace {

constexpr std::chrono::seconds kDefaultBudget{5};
constexpr int kMostBlamelessRestarts = 5;

// Frees the worker's scratch operands when a race is left early.
class SessionCloser {
 public:
  explicit SessionCloser(Supervisor& supervisor)
      : supervisor_(supervisor), losses_(supervisor.losses()) {}
  ~SessionCloser() { Close(); }

  bool lost() const { return supervisor_.losses() != losses_; }

  // The session's findings, unless the worker was lost.
  std::optional<worker::Reply> Close() {
    if (std::exchange(closed_, true) || lost()) return std::nullopt;
    worker::Request request;
    request.mutable_end();
    return supervisor_.Call(request, kHousekeepingTimeout).value_or(WorkerOutcome{}).reply;
  }

 private:
  Supervisor& supervisor_;
  int64_t losses_;
  bool closed_ = false;
};

}  // namespace

TuningRun::TuningRun(const TuningParts& parts, ManagedDevice& device, TuneOrder order, Hooks hooks)
    : parts_(parts),
      device_(device),
      order_(std::move(order)),
      hooks_(std::move(hooks)),
      catalogue_(device.catalogue()),
      key_(ProblemKey(order_.problem)),
      chooser_(parts.dispatcher, parts.ledger, device, order_.problem) {}

absl::StatusOr<TuningRun::Outcome> TuningRun::Execute() {
  KJ_RETURN_IF_ERROR(chooser_.Choose(order_.requirements, order_.force, !order_.waited, entrants_));
  outcome_.wants_retake = entrants_.wants_retake;
  if (entrants_.field.empty()) return outcome_;
  int64_t workspace = 0;
  for (const KernelInfo* kernel : entrants_.field)
    workspace = std::max(workspace, WorkspaceBytes(*kernel, order_.problem));
  // The scratch operands are in host memory, and a device with its own has a copy there.
  const int64_t scratch = order_.problem.TensorBytes();
  const int64_t on_device = SaturatingAdd(device_.has_own_memory() ? scratch : 0, workspace);
  const int64_t compared = DenseBytes(order_.problem.output());  // One kernel's, for the others.
  memory_bytes_ =
      SaturatingAdd(SaturatingAdd(scratch, compared), device_.uses_host_memory() ? on_device : 0);
  KJ_ASSIGN_OR_RETURN(const MemoryBudget::Reservation memory,
                      parts_.memory.Reserve(order_.idle ? 0 : memory_bytes_));
  KJ_RETURN_IF_ERROR(CheckEdges());

  // Each kernel can cause two restarts before it is withdrawn.
  for (auto attempts = (2 * std::ssize(entrants_.field)) + kMostBlamelessRestarts; attempts > 0;
       --attempts) {
    if (std::ssize(entrants_.field) == std::ranges::count(entrants_.field, entrants_.anchor) ||
        OutOfTime(false))
      return outcome_;
    KJ_ASSIGN_OR_RETURN(const std::optional<worker::Reply> results, RaceOnce());
    if (!results) continue;
    KJ_RETURN_IF_ERROR(Store(*results));
    return outcome_;
  }
  return Error(absl::StatusCode::kAborted, "the worker for ", device_.name(),
               " kept being lost; see the daemon's log");
}

absl::Status TuningRun::CheckEdges() {
  for (const KernelInfo* kernel : std::vector(entrants_.field)) {
    if (OutOfTime(false)) break;
    KJ_RETURN_IF_ERROR(Pause(*kernel));
    KJ_ASSIGN_OR_RETURN(const std::string quarantine,
                        device_.EnsureChecked(*kernel, order_.problem));
    if (!quarantine.empty()) Withdraw(*kernel);
  }
  return absl::OkStatus();
}

// The findings, or nothing if the worker was lost and the race must start again.
absl::StatusOr<std::optional<worker::Reply>> TuningRun::RaceOnce() {
  const std::vector<const KernelInfo*> field = entrants_.field;
  SessionCloser session(device_.supervisor());
  KJ_ASSIGN_OR_RETURN(WorkerOutcome outcome, Begin(field));
  for (const KernelInfo* ran = nullptr;;) {
    if (!outcome.reply) {
      if (ran != nullptr && outcome.fault != Failure::kNone) KJ_RETURN_IF_ERROR(Investigate(*ran));
      return std::nullopt;
    }
    KJ_ASSIGN_OR_RETURN(const worker::Reply reply, Unwrap(*std::move(outcome.reply)));
    if (ran != nullptr && reply.failure() != v1::FAILURE_NONE) {
      device_.RecordFailure(*ran, order_.problem, reply);
      Withdraw(*ran);
    }
    if (!reply.has_next() || OutOfTime(reply.first_round_done())) return session.Close();
    ran = field.at(reply.next());
    KJ_RETURN_IF_ERROR(Pause(*ran));
    if (session.lost()) return std::nullopt;  // To a Run that went ahead.
    KJ_ASSIGN_OR_RETURN(outcome, Step(*ran));
  }
}

absl::StatusOr<WorkerOutcome> TuningRun::Begin(const std::vector<const KernelInfo*>& kernels) {
  worker::Request request;
  ToProto(order_.problem, request.mutable_begin()->mutable_problem());
  for (const KernelInfo* kernel : kernels) ToProto(*kernel, request.mutable_begin()->add_kernels());
  return CallWorker(request, kHousekeepingTimeout + HandlingTime(order_.problem));
}

absl::StatusOr<WorkerOutcome> TuningRun::Step(const KernelInfo& kernel) {
  worker::Request request;
  request.mutable_step();
  return CallWorker(request, device_.TimeoutFor(kernel, order_.problem));
}

absl::StatusOr<WorkerOutcome> TuningRun::CallWorker(const worker::Request& request,
                                                    std::chrono::nanoseconds timeout) {
  // Interrupting loses the samples so far, so a step may overrun the budget by a good deal.
  const auto far_over_budget = [this] {
    return order_.budget &&
           std::chrono::steady_clock::now() - start_ >
               *order_.budget + std::max<std::chrono::nanoseconds>(*order_.budget, kDefaultBudget);
  };
  bool unwanted = false;
  KJ_ASSIGN_OR_RETURN(WorkerOutcome outcome, device_.supervisor().Call(request, timeout, {}, [&] {
    unwanted = hooks_.unwanted();
    return unwanted || far_over_budget();
  }));
  if (unwanted) return absl::CancelledError("it was in the way");
  return outcome;
}

absl::Status TuningRun::Pause(const KernelInfo& next) const {
  KJ_RETURN_IF_ERROR(hooks_.before_step(next));
  return order_.idle ? parts_.memory.CheckRoomFor(memory_bytes_) : absl::OkStatus();
}

// Races the kernel alone in a fresh worker, since another may have corrupted the one that died.
absl::Status TuningRun::Investigate(const KernelInfo& kernel) {
  const auto race_alone = [&]() -> absl::StatusOr<WorkerOutcome> {
    if (OutOfTime(false)) return WorkerOutcome{.reply = worker::Reply()};
    KJ_ASSIGN_OR_RETURN(WorkerOutcome outcome, Begin({&kernel}));
    outcome.fault = Failure::kNone;  // No kernel has run yet.
    while (outcome.reply && outcome.reply->has_next()) {
      KJ_ASSIGN_OR_RETURN(outcome, Step(kernel));
    }
    return outcome;
  };
  const absl::StatusOr<worker::Reply> verdict =
      device_.supervisor().Judge(race_alone, /*suspected=*/true);
  device_.supervisor().Discard("was restarted after a kernel's fault");
  KJ_RETURN_IF_ERROR(verdict.status());
  const bool failed = verdict->failure() != v1::FAILURE_NONE;
  if (failed) device_.RecordFailure(kernel, order_.problem, *verdict);
  // One that fails only in company is not blamed, but sits this run out.
  if (failed || std::ranges::count(suspects_, &kernel) > 0) Withdraw(kernel);
  suspects_.push_back(&kernel);
  return absl::OkStatus();
}

void TuningRun::Withdraw(const KernelInfo& kernel) { std::erase(entrants_.field, &kernel); }

bool TuningRun::OutOfTime(bool first_round_done) const {
  const auto elapsed = std::chrono::steady_clock::now() - start_;
  return order_.budget ? elapsed >= *order_.budget : first_round_done && elapsed >= kDefaultBudget;
}

absl::Status TuningRun::Store(const worker::Reply& results) {
  std::vector<Finding> findings;
  std::optional<Finding> anchor;
  for (const v1::Finding& message : results.findings()) {
    KJ_ASSIGN_OR_RETURN(Finding finding, FromProto(message, /*timed=*/true));
    auto& [kernel, value] = finding;
    if (entrants_.anchor != nullptr && kernel == entrants_.anchor->id) {
      anchor = std::move(finding);
      continue;
    }
    const auto info = std::ranges::find(entrants_.infos, kernel, &KernelInfo::id);
    if (info != entrants_.infos.end() && IsFound(*info)) value.found_name = info->name;
    if (value.contended)
      value.retakes = std::min(chooser_.RetakesSoFar(kernel).value_or(-1) + 1, kMaxRetakes);
    outcome_.wants_retake |= value.contended && value.retakes < kMaxRetakes;
    findings.push_back(std::move(finding));
  }
  outcome_.timed = static_cast<int>(findings.size());
  std::vector<Change> changes = std::move(entrants_.incumbent);
  AddRunChanges({catalogue_->class_name(), parts_.dispatcher.host()}, key_, std::move(findings),
                anchor, changes);
  return parts_.ledger.WriteOrHoldInOutage(std::move(changes));
}

}  // namespace kjudge
