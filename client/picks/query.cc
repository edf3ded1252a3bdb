#include "client/query.h"

#include "absl/strings/str_format.h"
#include "kernels/base/hash.h"
#include "kernels/base/host.h"
#include "kernels/core/spelling.h"

namespace kjudge {

absl::StatusOr<Constraints> WithDefaults(Constraints constraints) {
  static const int kThreadBudget = DefaultThreadBudget();
  KJ_RETURN_IF_ERROR(Validate(constraints));
  if (constraints.requirements.threads == 0) constraints.requirements.threads = kThreadBudget;
  return constraints;
}

Query::Query(CheckedProblem problem, Constraints constraints)
    : problem_(std::move(problem)), constraints_(std::move(constraints)) {
  const Requirements& wanted = constraints_.requirements;
  std::string text = absl::StrFormat("%s\n%a %d %d %d", FormatProblem(problem_),
                                     wanted.max_error.value_or(-1), wanted.deterministic,
                                     wanted.max_workspace_bytes.value_or(-1), wanted.threads);
  for (const Placement& placement : constraints_.placements) {
    absl::StrAppend(&text, "\n", placement.device, "\n", placement.device_class, "\n",
                    placement.catalogue, "\n", placement.host);
  }
  key_ = StableHash128(text);
}

absl::StatusOr<Query> Query::From(CheckedProblem problem, Constraints constraints) {
  KJ_ASSIGN_OR_RETURN(Constraints complete, WithDefaults(std::move(constraints)));
  return Query(std::move(problem), std::move(complete));
}

absl::StatusOr<Query> Query::From(Problem problem, Constraints constraints) {
  KJ_ASSIGN_OR_RETURN(CheckedProblem checked, CheckedProblem::From(std::move(problem)));
  return From(std::move(checked), std::move(constraints));
}

absl::StatusOr<Query> Query::Parse(absl::string_view line, Constraints constraints) {
  KJ_ASSIGN_OR_RETURN(CheckedProblem checked, ParseProblem(line));
  return From(std::move(checked), std::move(constraints));
}

}  // namespace kjudge
