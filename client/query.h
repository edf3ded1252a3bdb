#pragma once

#include <cstdint>
#include <utility>

#include "kernels/core/problem.h"
#include "kernels/core/requirements.h"

namespace kjudge {

// A problem and its constraints, checked and hashed once. Build it outside hot loops. Immutable.
class Query {
 public:
  using Key = std::pair<uint64_t, uint64_t>;

  // A thread budget of 0 becomes OMP_NUM_THREADS, else this process's affinity and cgroup quota.
  static absl::StatusOr<Query> From(CheckedProblem problem, Constraints constraints = {});
  static absl::StatusOr<Query> From(Problem problem, Constraints constraints = {});
  // From "matmul f32:512x768 f32:768x3072".
  static absl::StatusOr<Query> Parse(absl::string_view line, Constraints constraints = {});

  const CheckedProblem& problem() const { return problem_; }
  const Constraints& constraints() const { return constraints_; }
  // Equal for equal queries.
  const Key& key() const { return key_; }

 private:
  Query(CheckedProblem problem, Constraints constraints);

  Key key_;
  CheckedProblem problem_;
  Constraints constraints_;
};

// Checks the constraints, and fills in the default thread budget.
absl::StatusOr<Constraints> WithDefaults(Constraints constraints);

}  // namespace kjudge
