#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/reference/reference.h"

namespace kjudge {

struct Discrepancy {
  double error = 0;   // The largest, over the reference's largest magnitude. May be infinite.
  std::string worst;  // "output 17 is 0.25, not 0.5".
  double excess = 0;  // By the yardstick: above 1 is wrong.
  std::string furthest;
  int64_t furthest_index = 0;
};

// The reference's outputs for one set of inputs: all of them, or seeded samples of many.
// The buffers must outlive it.
class Expectation {
 public:
  // In flops of the reference: some tens of milliseconds.
  static constexpr double kUsualBudget = 6e6;

  static absl::StatusOr<Expectation> Compute(const CheckedProblem& problem,
                                             std::span<const void* const> buffers, uint64_t seed,
                                             double budget = kUsualBudget);
  // What the smallest sample costs, as a budget.
  static double LeastBudget(const CheckedProblem& problem);

  // Makes this output one of the samples.
  void Include(int64_t index);

  // Outputs that were not sampled must still be finite where the reference is, and the poison is
  // not. `least_unit` is for a kernel that is less exact than its dtypes.
  Discrepancy Compare(const void* output, double least_unit = 0) const;

  bool sampled() const { return std::ssize(values_) < count_; }

 private:
  struct Expected {
    int64_t index;
    Wide value;
    Wide typical = 0;
  };

  void Measure(const void* output, double least_unit, Discrepancy& found) const;
  std::string Describe(const void* output, const Expected& expected) const;
  Wide Difference(const void* output, const Expected& expected) const;
  std::optional<Expected> FindStrayNotFinite(const void* output) const;

  std::shared_ptr<const CheckedProblem> problem_;  // The reference points into it.
  Reference reference_;
  DType dtype_ = DType::kF32;
  int64_t count_ = 0;
  int64_t width_ = 1;  // Of the rows that `values_` form.
  Wide scale_ = 0;
  std::vector<Expected> values_;
};

}  // namespace kjudge
