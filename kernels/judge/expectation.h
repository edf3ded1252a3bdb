#pragma once

#include <span>
#include <string>
#include <vector>

#include "kernels/reference/reference.h"

namespace kjudge {

struct Discrepancy {
  double error = 0;   // The largest, over the reference's largest magnitude. May be infinite.
  std::string worst;  // "output 17 is 0.25, not 0.5".
};

// The reference's outputs for one set of inputs: all of them, or seeded samples of many.
class Expectation {
 public:
  static absl::StatusOr<Expectation> Compute(const CheckedProblem& problem,
                                             std::span<const void* const> buffers, uint64_t seed);

  // Outputs that were not sampled must still be finite, which the poison is not.
  Discrepancy Compare(const void* output) const;

  bool sampled() const { return std::ssize(values_) < count_; }

 private:
  struct Expected {
    int64_t index;
    Wide value;
  };

  DType dtype_ = DType::kF32;
  int64_t count_ = 0;
  Wide scale_ = 0;
  bool all_finite_ = true;
  std::vector<Expected> values_;
};

}  // namespace kjudge
