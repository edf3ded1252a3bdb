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
};

// The reference's outputs for one set of inputs: all of them, or seeded samples of many.
// The buffers must outlive it.
class Expectation {
 public:
  static absl::StatusOr<Expectation> Compute(const CheckedProblem& problem,
                                             std::span<const void* const> buffers, uint64_t seed);

  // Outputs that were not sampled must still be finite where the reference is, and the poison is
  // not.
  Discrepancy Compare(const void* output) const;

  bool sampled() const { return std::ssize(values_) < count_; }

 private:
  struct Expected {
    int64_t index;
    Wide value;
  };

  Wide Difference(const void* output, const Expected& expected) const;
  std::optional<Expected> FindStrayNotFinite(const void* output) const;

  std::shared_ptr<const CheckedProblem> problem_;  // The reference points into it.
  Reference reference_;
  DType dtype_ = DType::kF32;
  int64_t count_ = 0;
  Wide scale_ = 0;
  std::vector<Expected> values_;
};

}  // namespace kjudge
