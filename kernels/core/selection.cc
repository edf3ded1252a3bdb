#include "kernels/core/selection.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "kernels/core/limits.h"
#include "kernels/core/text.h"

namespace kjudge {

absl::Status CheckHostBuffers(const CheckedProblem& problem,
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
    if (!input.device.empty()) {
      return Invalid("operand ", i + 1, " is on ", input.device,
                     "; only host memory can be run on");
    }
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

std::optional<Candidate> LastResort(const CheckedProblem& problem, const Requirements& requirements,
                                    const RankedList& list) {
  const double error = RoundingErrorOf(problem.output().dtype);
  if ((list.candidates.empty() && list.rejected.empty()) ||
      error > requirements.max_error.value_or(error)) {
    return std::nullopt;
  }
  return Candidate{
      .impl_id = {.backend = "cpu",
                  .op = problem.op(),
                  .dtypes = problem.dtypes(),
                  .kernel_source = "reference"},
      .name = "reference",
      .device = list.candidates.empty() ? list.rejected[0].device : list.candidates[0].device,
      .verified = true,
      .error_bound = error};
}

}  // namespace kjudge
