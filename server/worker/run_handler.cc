#include "server/worker/run_handler.h"

#include <algorithm>

#include "kernels/core/spelling.h"
#include "kernels/core/status.h"
#include "kernels/judge/guarded_buffer.h"
#include "kernels/reference/reference.h"

namespace kjudge {

absl::StatusOr<Verdict> RunHandler::Run(const Kernel* kernel, const CheckedProblem& problem,
                                        const worker::Tensors& tensors,
                                        std::span<const FileDescriptor> files) {
  if (std::ssize(files) != tensors.regions_size()) {
    return absl::ResourceExhaustedError("the worker ran out of file descriptors");
  }
  std::vector<Mapping> for_this_run;
  std::vector<std::byte*> regions;
  for (int i = 0; i < tensors.regions_size(); ++i) {
    // Inputs are read-only, so that they are whole for the next candidate if this one fails.
    const bool writable = i + 1 == tensors.regions_size();
    KJ_ASSIGN_OR_RETURN(regions.emplace_back(),
                        Map(tensors.regions(i), files[i].get(), writable, for_this_run));
  }
  std::vector<const void*> inputs;
  for (const worker::Tensors::Input& input : tensors.inputs()) {
    inputs.push_back(regions.at(input.region()) + input.offset());
  }
  std::byte* output = regions.back() + tensors.output_offset();
  if (kernel == nullptr) {
    KJ_RETURN_IF_ERROR(RunReference(problem, inputs, output));
    return Verdict{};
  }

  const std::span<std::byte> guard(output + DenseBytes(problem.output()), tensors.guard_bytes());
  std::ranges::fill(guard, kOutputGuard);
  const absl::Status status = Launch(*kernel, problem, inputs, output);
  if (!IsFilledWith(guard, kOutputGuard)) {
    return Verdict{.failure = Failure::kWrong,
                   .reason = "wrote past its output, into a guard band"};
  }
  return status.ok() ? Verdict{} : VerdictOnError(status);
}

void RunHandler::Forget(uint64_t buffer) {
  kept_.erase({buffer, false});
  kept_.erase({buffer, true});
}

absl::StatusOr<std::byte*> RunHandler::Map(const worker::Tensors::Region& region, int file,
                                           bool writable, std::vector<Mapping>& for_this_run) {
  const std::pair key(region.buffer(), writable);
  if (const auto found = kept_.find(key); found != kept_.end()) return found->second.data();
  KJ_ASSIGN_OR_RETURN(Mapping mapping,
                      Mapping::OfFile(file, region.offset(), region.bytes(), writable));
  // A shared buffer may be far larger than this run, whose timeout has to cover the time.
  if (region.buffer() == 0) mapping.Populate(writable);
  Mapping& home = region.buffer() == 0 ? for_this_run.emplace_back() : kept_[key];
  home = std::move(mapping);
  return home.data();
}

absl::Status RunHandler::Launch(const Kernel& kernel, const CheckedProblem& problem,
                                std::span<const void* const> inputs, void* output) {
  constexpr size_t kMostPrepared = 256;
  constexpr int64_t kMostKeptCopies = 256 << 10;  // No run has reserved it.
  std::pair key(&kernel, FormatProblem(problem));
  if (const auto found = prepared_.find(key); found != prepared_.end()) {
    return found->second.Run(inputs, output);
  }
  KJ_ASSIGN_OR_RETURN(BoundKernel bound, BoundKernel::Bind(device_, kernel, problem));
  KJ_RETURN_IF_ERROR(bound.Run(inputs, output));
  if (CopyBytes(InputsToFix(kernel.info, problem), problem) <= kMostKeptCopies) {
    if (prepared_.size() >= kMostPrepared) prepared_.clear();
    prepared_.emplace(std::move(key), std::move(bound));
  }
  return absl::OkStatus();
}

}  // namespace kjudge
