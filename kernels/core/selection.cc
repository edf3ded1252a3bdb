#include "kernels/core/selection.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "kernels/base/limits.h"
#include "kernels/base/text.h"

namespace kjudge {

absl::Status CheckBufferSizes(const CheckedProblem& problem,
                              std::span<const int64_t> buffer_bytes) {
  if (problem.external()) {
    return Invalid(problem.op(), " is an external op, which only the client that declares it runs");
  }
  if (buffer_bytes.size() != problem.inputs().size()) {
    return Invalid(problem.op(), " needs ", problem.inputs().size(), " buffers, got ",
                   buffer_bytes.size());
  }
  for (size_t i = 0; i < buffer_bytes.size(); ++i) {
    const Operand& input = problem.inputs()[i];
    if (buffer_bytes[i] > kMaxTensorBytes) {
      return Invalid("the buffer of operand ", i + 1, " is above the limit of ",
                     FormatBytes(kMaxTensorBytes), " a tensor");
    }
    if (absl::Status fits = CheckFitsBuffer(input, buffer_bytes[i]); !fits.ok()) {
      return Located(fits, "operand ", i + 1);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckResidency(const CheckedProblem& problem, size_t input, absl::string_view device) {
  const std::string& stated = problem.inputs()[input].device;
  if (stated.empty() || NamesDevice(stated, device.empty() ? "cpu" : device))
    return absl::OkStatus();
  return Invalid("operand ", input + 1, " is on ", stated, ", but its buffer is ",
                 device.empty() ? "in host memory" : absl::StrCat("on ", device));
}

absl::Status CheckHostBuffers(const CheckedProblem& problem,
                              std::span<const int64_t> buffer_bytes) {
  KJ_RETURN_IF_ERROR(CheckBufferSizes(problem, buffer_bytes));
  for (size_t i = 0; i < buffer_bytes.size(); ++i)
    KJ_RETURN_IF_ERROR(CheckResidency(problem, i, ""));
  return absl::OkStatus();
}

absl::Status CheckNamedKernel(const RankedList& list, const std::string& name) {
  std::vector<std::string> names;
  for (const Candidate& candidate : list.candidates) {
    if (candidate.name == name) return absl::OkStatus();
    names.push_back(candidate.name);
  }
  const auto rejected = std::ranges::find(list.rejected, name, &Rejection::name);
  if (rejected != list.rejected.end()) {
    return Error(absl::StatusCode::kNotFound, name, " cannot be used: ", rejected->reason);
  }
  if (names.empty()) return absl::NotFoundError(list.no_kernel);
  return Invalid("unknown kernel ", Quoted(name), Suggestion(name, names), "; the candidates are ",
                 absl::StrJoin(names, " "));
}

absl::StatusOr<std::string> NameOfKernel(const CheckedProblem& problem, const RankedList& list,
                                         const ImplId& id) {
  const std::string spelled = Quoted(FormatImplId(id));
  if (id.op != problem.op() || id.dtypes != problem.dtypes()) {
    return Invalid(spelled, " is for another problem: this one is ", problem.op(), " ",
                   FormatDTypes(problem.dtypes()));
  }
  const auto candidate = std::ranges::find(list.candidates, id, &Candidate::impl_id);
  if (candidate != list.candidates.end()) return candidate->name;
  const auto rejected = std::ranges::find(list.rejected, id, &Rejection::impl_id);
  if (rejected != list.rejected.end()) {
    return Error(absl::StatusCode::kNotFound, rejected->name,
                 " cannot be used: ", rejected->reason);
  }
  return Error(absl::StatusCode::kNotFound, "unknown ImplId ", spelled,
               ": no device that was asked has that revision, so rank the problem again");
}

std::optional<Candidate> LastResort(const CheckedProblem& problem, const Requirements& requirements,
                                    const RankedList& list) {
  const double error = RoundingErrorOf(problem.output().dtype);
  const auto first_cpu = [](const auto& entries) -> const std::string* {
    const auto found = std::ranges::find_if(
        entries, [](const auto& entry) { return entry.impl_id.backend == "cpu"; });
    return found == entries.end() ? nullptr : &found->device;
  };
  const std::string* device = first_cpu(list.candidates);
  if (device == nullptr) device = first_cpu(list.rejected);
  if (device == nullptr || error > requirements.max_error.value_or(error)) return std::nullopt;
  return Candidate{.impl_id = {.backend = "cpu",
                               .op = problem.op(),
                               .dtypes = problem.dtypes(),
                               .kernel_source = "reference"},
                   .name = "reference",
                   .device = *device,
                   .verified = true,
                   .error_bound = error};
}

}  // namespace kjudge
