#include "server/worker/run_handler.h"

#include <algorithm>

#include "kernels/base/status.h"
#include "kernels/core/spelling.h"
#include "kernels/judge/first_run.h"
#include "kernels/judge/guarded_buffer.h"
#include "kernels/reference/reference.h"
#include "kernels/runtime/transfers.h"

namespace kjudge {
namespace {

Verdict WrotePastOutput() {
  return {.failure = Failure::kWrong, .reason = "wrote past its output, into a guard band"};
}

}  // namespace

absl::StatusOr<Verdict> RunHandler::Run(const Kernel* kernel, const CheckedProblem& problem,
                                        const worker::Tensors& tensors,
                                        std::span<const FileDescriptor> files) {
  KJ_RETURN_IF_ERROR(CheckDescriptors(files, tensors.regions_size()));
  std::vector<Mapping> for_this_run;
  std::vector<std::byte*> regions;
  for (int i = 0; i < tensors.regions_size(); ++i) {
    KJ_ASSIGN_OR_RETURN(regions.emplace_back(),
                        memory_.Map(tensors.regions(i), files[i].get(), for_this_run));
  }
  const auto locate = [&](const worker::Tensors::Place& place) -> absl::StatusOr<std::byte*> {
    if (place.held() == 0) return regions.at(place.region()) + place.offset();
    KJ_ASSIGN_OR_RETURN(const BandedMemory* const held, memory_.Held(place.held()));
    return held->data() + place.offset();
  };
  std::vector<const void*> inputs;
  for (const worker::Tensors::Place& input : tensors.inputs()) {
    KJ_ASSIGN_OR_RETURN(inputs.emplace_back(), locate(input));
  }
  KJ_ASSIGN_OR_RETURN(std::byte* const output, locate(tensors.output()));
  if (kernel == nullptr) {
    KJ_RETURN_IF_ERROR(RunReference(problem, inputs, output));
    return Verdict{};
  }
  Key key(kernel, FormatProblem(problem));
  const auto start = std::chrono::steady_clock::now();
  KJ_ASSIGN_OR_RETURN(Verdict verdict, RunGuarded(problem, tensors.output(), [&] {
                        return device_.has_own_memory()
                                   ? RunOnCopies(key, problem, tensors, inputs, output)
                                   : RunInPlace(key, problem, tensors, inputs, output);
                      }));
  if (!verdict.passed() || checked_.contains(key)) return verdict;
  KJ_ASSIGN_OR_RETURN(verdict, CheckRun(*kernel, problem, tensors, std::move(inputs), output,
                                        std::chrono::steady_clock::now() - start));
  constexpr size_t kMostRemembered = 65'536;
  if (checked_.size() >= kMostRemembered) checked_.clear();
  if (verdict.passed()) checked_.insert(std::move(key));
  return verdict;
}

absl::StatusOr<Verdict> RunHandler::RunGuarded(
    const CheckedProblem& problem, const worker::Tensors::Place& output,
    absl::FunctionRef<absl::StatusOr<Verdict>()> run) const {
  if (output.held() == 0) return run();
  KJ_ASSIGN_OR_RETURN(const BandedMemory* const held, memory_.Held(output.held()));
  KJ_ASSIGN_OR_RETURN(const BandedMemory::Sides sides,
                      held->SidesOf(output.offset(), DenseBytes(problem.output())));
  // Twice, since another kernel may have left the first damage.
  for (int runs = 0; runs < 2; ++runs) {
    absl::StatusOr<Verdict> verdict = run();
    const absl::StatusOr<bool> strayed = held->Restore(sides);
    if (!verdict.ok() || !verdict->passed()) return verdict;
    KJ_RETURN_IF_ERROR(strayed.status());
    if (!*strayed) return verdict;
  }
  return WrotePastOutput();
}

absl::StatusOr<Verdict> RunHandler::CheckRun(const Kernel& kernel, const CheckedProblem& problem,
                                             const worker::Tensors& tensors,
                                             std::vector<const void*> inputs, const void* output,
                                             std::chrono::nanoseconds run_time) const {
  constexpr int64_t kFetchedBytesPerNs = 4;
  constexpr std::chrono::nanoseconds kAllowance = std::chrono::milliseconds(5);
  std::vector<std::pair<const void**, int64_t>> held;
  for (int i = 0; i < tensors.inputs_size(); ++i) {
    if (tensors.inputs(i).held() != 0)
      held.emplace_back(&inputs[i], BufferBytes(problem.inputs()[i]));
  }
  if (tensors.output().held() != 0) held.emplace_back(&output, DenseBytes(problem.output()));
  int64_t affordable = std::max(run_time / 2, kAllowance).count() * kFetchedBytesPerNs;
  for (const auto& [place, bytes] : held) affordable -= bytes;
  if (affordable < 0) return Verdict{};
  std::vector<Mapping> fetched;
  for (const auto& [place, bytes] : held) {
    absl::StatusOr<Mapping> room = Mapping::Anonymous(bytes);
    if (!room.ok()) return Verdict{};  // The run itself went well.
    fetched.push_back(*std::move(room));
    KJ_RETURN_IF_ERROR(
        device_.Download(static_cast<const std::byte*>(*place), fetched.back().bytes()));
    *place = fetched.back().data();
  }
  return CheckFirstRun(device_, kernel, problem, inputs, output, run_time);
}

absl::StatusOr<Verdict> RunHandler::RunInPlace(const Key& key, const CheckedProblem& problem,
                                               const worker::Tensors& tensors,
                                               std::span<const void* const> inputs,
                                               std::byte* output) {
  const std::span<std::byte> guard(output + DenseBytes(problem.output()), tensors.guard_bytes());
  std::ranges::fill(guard, kOutputGuard);
  const absl::Status status = Launch(key, problem, inputs, output);
  if (!IsFilledWith(guard, kOutputGuard)) return WrotePastOutput();
  return status.ok() ? Verdict{} : VerdictOnError(status);
}

absl::StatusOr<Verdict> RunHandler::RunOnCopies(const Key& key, const CheckedProblem& problem,
                                                const worker::Tensors& tensors,
                                                std::vector<const void*> inputs,
                                                std::byte* output) {
  std::vector<UploadedView> uploads;
  for (int i = 0; i < tensors.inputs_size(); ++i) {
    if (tensors.inputs(i).held() != 0) continue;
    KJ_ASSIGN_OR_RETURN(UploadedView upload,
                        UploadedView::Of(device_, problem.inputs()[i], inputs[i]));
    inputs[i] = uploads.emplace_back(std::move(upload)).buffer();
  }
  const int64_t output_bytes = DenseBytes(problem.output());
  DeviceMemory result;
  if (tensors.output().held() == 0) {
    KJ_ASSIGN_OR_RETURN(result, device_.Allocate(output_bytes));
  }
  absl::Status status = Launch(key, problem, inputs, result != nullptr ? result.get() : output);
  status.Update(device_.Finish());
  if (!status.ok()) return VerdictOnError(status);
  if (result != nullptr)
    KJ_RETURN_IF_ERROR(device_.Download(result.get(), {output, static_cast<size_t>(output_bytes)}));
  return Verdict{};
}

absl::Status RunHandler::Launch(const Key& key, const CheckedProblem& problem,
                                std::span<const void* const> inputs, void* output) {
  constexpr size_t kMostPrepared = 256;
  constexpr int64_t kMostKeptCopies = 256 << 10;  // No run has reserved it.
  if (const auto found = prepared_.find(key); found != prepared_.end()) {
    absl::Status status = found->second.Run(inputs, output);
    if (found->second.copy_bytes() > kMostKeptCopies) prepared_.erase(found);
    return status;
  }
  KJ_ASSIGN_OR_RETURN(BoundKernel bound, BoundKernel::Bind(device_, *key.first, problem));
  KJ_RETURN_IF_ERROR(bound.Run(inputs, output));
  if (bound.copy_bytes() <= kMostKeptCopies) {
    if (prepared_.size() >= kMostPrepared) prepared_.clear();
    prepared_.emplace(key, std::move(bound));
  }
  return absl::OkStatus();
}

}  // namespace kjudge
