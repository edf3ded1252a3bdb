#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "absl/strings/string_view.h"

namespace kjudge {

// Whether timings of the op `other` may say something of `op`'s: it is the same but for a digest of
// its code, or is what an import from Triton's cache or of MoE configs would call it.
bool MayBeTheSameKernel(absl::string_view op, absl::string_view other);

// The numbers and words of an external problem. Unlike a prediction's outline, it compares any two
// problems, since other tools spell the same one differently.
class ProblemSketch {
 public:
  explicit ProblemSketch(absl::string_view problem);

  // In doublings of a size. Whatever only one of them has counts as half of one.
  double DistanceTo(const ProblemSketch& other) const;

 private:
  std::map<std::string, double> octaves_;  // By attribute, or by the place of an extent.
  std::set<std::string> words_;
  std::optional<double> tokens_;  // In octaves, were it an MoE layer's.
  bool is_moe_config_ = false;
};

}  // namespace kjudge
