#include "server/devices/managed_device.h"

#include "kernels/base/host.h"
#include "kernels/core/found_kernel.h"
#include "kernels/core/spelling.h"
#include "kernels/ranking/price.h"
#include "proto/convert.h"
#include "server/base/log.h"
#include "server/records/findings.h"

namespace kjudge {
namespace {

// Keeps sums of timeouts far from overflow.
std::chrono::nanoseconds AtMostAWeek(int64_t nanoseconds) {
  return std::min<std::chrono::nanoseconds>(std::chrono::nanoseconds(nanoseconds),
                                            std::chrono::weeks(1));
}

}  // namespace

std::chrono::nanoseconds HandlingTime(int64_t bytes) {
  constexpr int64_t kNsPerByte = 50;
  return AtMostAWeek(SaturatingMultiply(bytes, kNsPerByte));
}

std::chrono::nanoseconds HandlingTime(const CheckedProblem& problem) {
  int64_t bytes = problem.TensorBytes();
  for (const Operand& input : problem.inputs()) bytes += DenseBytes(input);
  return HandlingTime(bytes);
}

ManagedDevice::ManagedDevice(std::string name, DeviceOptions options, Ledger& ledger)
    : name_(std::move(name)),
      options_(std::move(options)),
      ledger_(ledger),
      supervisor_(options_.worker_program, name_, name_,
                  [this](WorkerProcess& process) { return Greet(process, holder_); }),
      holder_(options_.worker_program, name_, "buffers on " + name_,
              [this](WorkerProcess& process) { return Greet(process, supervisor_); }) {}

absl::StatusOr<std::unique_ptr<ManagedDevice>> ManagedDevice::Start(std::string name,
                                                                    DeviceOptions options,
                                                                    Ledger& ledger) {
  std::unique_ptr<ManagedDevice> device(
      new ManagedDevice(std::move(name), std::move(options), ledger));
  worker::Request request;
  request.mutable_list();  // Any request starts the worker, which is then greeted.
  KJ_RETURN_IF_ERROR(device->supervisor_.Call(request, kHousekeepingTimeout).status());
  // A GPU's worker holds some of its memory, which someone's training may need.
  if (device->has_own_memory()) device->supervisor_.Discard();
  return device;
}

int64_t ManagedDevice::free_bytes() const {
  const auto now = MemoryGauge::Clock::now();
  return std::min(
      {room_.total_bytes, supervisor_.memory().FreeBytes(now), holder_.memory().FreeBytes(now)});
}

void ManagedDevice::ShareHardware(const std::shared_ptr<Hardware>& hardware) {
  supervisor_.ShareHardware(hardware);
  holder_.ShareHardware(hardware);
}

std::shared_ptr<const Catalogue> ManagedDevice::catalogue() const {
  const std::lock_guard lock(mutex_);
  return catalogue_;
}

void ManagedDevice::ForgetBuffer(uint64_t buffer) {
  const auto forget = [this] {
    worker::Request request;
    {
      const std::lock_guard lock(mutex_);
      request.mutable_forget()->mutable_buffers()->Add(to_forget_.begin(), to_forget_.end());
      to_forget_.clear();
      forgetting_ = false;
    }
    for (Supervisor* each : {&supervisor_, &holder_}) {
      if (each->has_worker()) each->Call(request, kHousekeepingTimeout).IgnoreError();
    }
    DiscardOutdated();
  };
  const std::lock_guard lock(mutex_);
  to_forget_.push_back(buffer);
  // If the queue is full, it goes with the next buffer.
  if (!forgetting_) forgetting_ = queue_.SubmitUrgent(forget).ok();
}

void ManagedDevice::DiscardOutdated() {
  if (outdated_ == nullptr || outdated_->is_kept()) return;
  if (outdated_->has_worker()) outdated_->Discard();
  outdated_ = nullptr;
}

void ManagedDevice::StopWorkers() {
  supervisor_.Stop();
  holder_.Stop();
}

void ManagedDevice::Stop() {
  StopWorkers();
  queue_.Stop();
}

absl::StatusOr<worker::Reply> ManagedDevice::Describe(WorkerProcess& process,
                                                      bool calibrate) const {
  worker::Request request;
  request.mutable_describe()->set_calibrate(calibrate);
  request.mutable_describe()->set_measure_transfers(catalogue() == nullptr);
  WorkerOutcome outcome = process.Call(request, kHousekeepingTimeout);
  if (!outcome.reply) {
    return Error(absl::StatusCode::kAborted, "the worker for ", name_, " did not start: it ",
                 outcome.how);
  }
  return Unwrap(*std::move(outcome.reply));
}

// Cards of one class may sit on different links. Where this one's is much like the stored one, that
// is kept, so that picks do not move with the noise of each start.
void ManagedDevice::LearnHardware(const worker::Reply& described, const DeviceRates& of_class) {
  constexpr double kAlikeWithin = 1.5;
  uuid_ = described.uuid();
  if (described.has_memory()) room_ = RoomOf(described.memory());
  uses_host_memory_ = !has_own_memory() || uuid_ == MachineId();
  link_ = of_class;
  if (described.transfers().contended()) return;
  const auto adopt = [](double& stored, double own) {
    if (own > stored * kAlikeWithin || stored > own * kAlikeWithin) stored = own;
  };
  adopt(link_.transfer_latency_ns, described.transfers().transfer_latency_ns());
  adopt(link_.transfer_bytes_per_ns, described.transfers().transfer_bytes_per_ns());
}

absl::Status ManagedDevice::Greet(WorkerProcess& process, Supervisor& other) {
  if (outdated_ != &other) outdated_ = nullptr;
  KJ_ASSIGN_OR_RETURN(const worker::Reply greeting, Describe(process, false));
  KJ_ASSIGN_OR_RETURN(const Catalogue described, FromProto(greeting.catalogue()));
  if (const auto known = catalogue(); known != nullptr && known->id() == described.id())
    return absl::OkStatus();

  // Stored rates are kept, so that estimates, and the picks made from them, survive a restart.
  std::shared_ptr<const Catalogue> adopted;
  {
    const Ledger::View view = ledger_.Read();
    const StoredCatalogue* stored =
        view.index.FindCatalogue(described.class_name(), described.id());
    if (stored != nullptr && stored->from_worker && stored->catalogue->rates().calibrated() &&
        !stored->catalogue->rates().contended)
      adopted = stored->catalogue;
  }
  if (adopted == nullptr || adopted->kernels() != described.kernels()) {
    KJ_ASSIGN_OR_RETURN(const worker::Reply measured, Describe(process, true));
    KJ_ASSIGN_OR_RETURN(Catalogue calibrated, FromProto(measured.catalogue()));
    adopted = std::make_shared<const Catalogue>(std::move(calibrated));
  }
  if (catalogue() == nullptr) LearnHardware(greeting, adopted->rates());
  {
    const std::lock_guard lock(mutex_);
    catalogue_ = std::move(adopted);
  }
  outdated_ = &other;
  DiscardOutdated();
  PublishCatalogue();
  return absl::OkStatus();
}

void ManagedDevice::AdoptStoredRates() {
  const std::shared_ptr<const Catalogue> own = catalogue();
  const Ledger::View view = ledger_.Read();
  const StoredCatalogue* stored = view.index.FindCatalogue(own->class_name(), own->id());
  if (stored == nullptr || !stored->from_worker || !stored->catalogue->rates().calibrated() ||
      stored->catalogue->kernels() != own->kernels())
    return;
  const std::lock_guard lock(mutex_);
  if (catalogue_ == own) catalogue_ = stored->catalogue;
}

void ManagedDevice::PublishCatalogue() {
  const std::shared_ptr<const Catalogue> own = catalogue();
  {
    const Ledger::View view = ledger_.Read();
    const StoredCatalogue* best = view.index.FindCatalogue(own->class_name(), 0);
    if (best != nullptr && best->from_worker && *best->catalogue == *own) return;
  }
  ledger_.WriteOrHold({{StoredCatalogue::Of(own, true)}}).IgnoreError();
}

std::chrono::nanoseconds ManagedDevice::TimeoutFor(const KernelInfo& kernel,
                                                   const CheckedProblem& problem) const {
  constexpr int64_t kTimesTheEstimate = 200;
  // A GPU's driver or library may compile the kernel during its first calls.
  const int fixed_parts = has_own_memory() ? 6 : 1;
  const int64_t estimate = EstimateKernelNs(kernel, problem, *catalogue());
  return (options_.kernel_timeout * fixed_parts) +
         AtMostAWeek(SaturatingMultiply(estimate, kTimesTheEstimate)) + HandlingTime(problem);
}

absl::StatusOr<std::string> ManagedDevice::EnsureChecked(const KernelInfo& kernel,
                                                         const CheckedProblem& problem) {
  const std::string device_class = catalogue()->class_name();
  std::optional<std::string> doubt;
  {
    const Ledger::View view = ledger_.Read();
    const Standings& standings = view.index.standings();
    if (auto known = standings.VerdictOn(kernel.id, device_class, options_.host))
      return *std::move(known);
    if (const std::string* finding = standings.DoubtOn(kernel.id, options_.host)) doubt = *finding;
  }
  if (!doubt) return CheckEdges(kernel, problem);
  // A finding that there was no room to repeat stays in doubt, and would be tried for every run.
  auto trial = std::tuple(kernel.id, ProblemKey(problem), *doubt);
  if (passed_in_doubt_.contains(trial)) return "";
  KJ_ASSIGN_OR_RETURN(std::string refusal, RepeatFinding(kernel, problem, *doubt));
  if (refusal.empty()) {
    KJ_ASSIGN_OR_RETURN(refusal, CheckEdges(kernel, problem));
  }
  constexpr size_t kMostRemembered = 4096;
  if (passed_in_doubt_.size() >= kMostRemembered) passed_in_doubt_.clear();
  if (refusal.empty()) passed_in_doubt_.insert(std::move(trial));
  return refusal;
}

absl::StatusOr<std::string> ManagedDevice::CheckEdges(const KernelInfo& kernel,
                                                      const CheckedProblem& problem) {
  const std::string device_class = catalogue()->class_name();
  // It is made for one problem, and is verified on that before it becomes a candidate.
  if (IsFound(kernel)) return "";
  KJ_ASSIGN_OR_RETURN(const worker::Reply verdict, Check(kernel, problem, /*only_problem=*/false));
  if (verdict.declined()) {
    RecordFailure(kernel, problem, verdict);
    return verdict.reason();
  }
  const auto failure = static_cast<Failure>(verdict.failure());
  std::string reason = verdict.reason();
  if (failure == Failure::kCrash || failure == Failure::kHang)
    reason += ", on its op's edge shapes";
  if (failure != Failure::kNone)
    LogWarning(absl::StrCat("quarantined ", kernel.id.op, " ", kernel.name, ": ", reason));
  ledger_.WriteOrHold({CheckChange({device_class, options_.host}, kernel.id, failure, reason)})
      .IgnoreError();
  return reason;
}

absl::StatusOr<worker::Reply> ManagedDevice::Check(const KernelInfo& kernel,
                                                   const CheckedProblem& problem,
                                                   bool only_problem) {
  worker::Request request;
  ToProto(kernel, request.mutable_check()->mutable_kernel());
  ToProto(problem, request.mutable_check()->mutable_problem());
  request.mutable_check()->set_only_problem(only_problem);
  return supervisor_.Judge(request, TimeoutFor(kernel, problem));
}

absl::StatusOr<std::string> ManagedDevice::RepeatFinding(const KernelInfo& kernel,
                                                         const CheckedProblem& wanted,
                                                         const std::string& finding) {
  const std::optional<CheckedProblem> named = ProblemNamedIn(finding);
  const bool on_edges = !named && !IsFound(kernel);
  const bool fits = named && named->op() == kernel.id.op && named->dtypes() == kernel.id.dtypes &&
                    WithinLimits(kernel, *named);
  CheckedProblem suspect = (fits ? *named : wanted).Canonical();
  absl::StatusOr<worker::Reply> verdict = Check(kernel, suspect, !on_edges);
  // That problem may never fit here. Passing the wanted one serves for it alone, and acquits
  // nothing.
  const bool no_room = fits && absl::IsResourceExhausted(verdict.status());
  if (no_room) {
    suspect = wanted.Canonical();
    verdict = Check(kernel, suspect, /*only_problem=*/true);
  }
  KJ_RETURN_IF_ERROR(verdict.status());
  if (verdict->failure() == v1::FAILURE_NONE) {
    if (!no_room) ledger_.WriteOrHold({{Acquittal{kernel.id, options_.host}}}).IgnoreError();
    return "";
  }
  // An error acquits nothing and quarantines nothing, so it is passed over for this problem.
  RecordFailure(kernel, verdict->failure() == v1::FAILURE_ERROR ? wanted : suspect, *verdict);
  return verdict->reason();
}

bool ManagedDevice::IsQuiet(int threads) {
  worker::Request request;
  request.mutable_probe()->set_threads(threads);
  const absl::StatusOr<worker::Reply> reply = supervisor_.Judge(request, kHousekeepingTimeout);
  return reply.ok() && reply->quiet();
}

void ManagedDevice::RecordFailure(const KernelInfo& kernel, const CheckedProblem& problem,
                                  const worker::Reply& verdict) {
  const std::string key = ProblemKey(problem);
  LogWarning(absl::StrCat(kernel.name, " failed on ", key, ": ", verdict.reason()));
  std::vector<Change> changes;
  AddRunChanges({catalogue()->class_name(), options_.host}, key,
                {{kernel.id,
                  {.failure = static_cast<Failure>(verdict.failure()),
                   .reason = verdict.reason(),
                   .found_name = IsFound(kernel) ? kernel.name : ""}}},
                std::nullopt, changes);
  ledger_.WriteOrHold(std::move(changes)).IgnoreError();
}

}  // namespace kjudge
