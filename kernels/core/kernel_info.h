#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/base/checked_math.h"
#include "kernels/core/impl_id.h"
#include "kernels/core/problem.h"

namespace kjudge {

// A range for one of the op's named extents.
struct ShapeLimit {
  std::string extent;
  int64_t least = 0;
  int64_t most = kUnbounded;

  bool operator==(const ShapeLimit&) const = default;
};

inline ShapeLimit AtMost(std::string extent, int64_t most) { return {std::move(extent), 0, most}; }
inline ShapeLimit AtLeast(std::string extent, int64_t least) { return {std::move(extent), least}; }

// A contiguous operand has every layout. The numbers are sent and stored: append only.
enum class Layout : uint8_t {
  kAny,
  kContiguous,
  kRowMajorMatrix,  // Unit steps along rows that do not overlap; any batch strides.
  kBlasMatrix,      // The same, or its transpose.
};

struct LayoutLimit {
  int input = 0;
  Layout layout = Layout::kAny;
  int align_bytes = 1;
  bool copy_allowed = true;  // Whether an input without the layout is copied, or refused.

  bool operator==(const LayoutLimit&) const = default;
};

// How a kernel's expected time relates to the device's calibrated rates.
struct CostTerms {
  double compute_efficiency = 1;
  double memory_efficiency = 1;
  double call_ns = 0;
  double piece_ns = 0;  // For each row or matrix.

  bool operator==(const CostTerms&) const = default;
};

// All that the daemon knows of a kernel: plain data.
struct KernelInfo {
  ImplId id;
  std::string name;
  std::vector<ShapeLimit> shape_limits;
  std::vector<LayoutLimit> layout_limits;
  CostTerms cost;
  int threads = 1;
  int64_t workspace_bytes = 0;
  double error_bound = 0;  // Largest error over the reference's largest magnitude.
  bool bit_stable = true;
  bool reduced_precision = false;  // Computes below its operands' precision, as TF32 does.

  bool operator==(const KernelInfo&) const = default;
};

// A bit for each input.
using InputSet = uint32_t;
constexpr bool Contains(InputSet set, size_t input) { return ((set >> input) & 1U) != 0; }

// Whether the kernel's limits admit the problem. If not, `reason` (when given) says why.
bool WithinLimits(const KernelInfo& kernel, const CheckedProblem& problem,
                  std::string* reason = nullptr);

// The inputs to copy to contiguous before the kernel can take them.
InputSet InputsToFix(const KernelInfo& kernel, const CheckedProblem& problem);
int64_t CopyBytes(InputSet inputs, const CheckedProblem& problem);
// The problem as the kernel gets it, after those copies.
CheckedProblem WithFixedLayouts(const KernelInfo& kernel, const CheckedProblem& problem);

// The kernel's own workspace and those copies.
int64_t WorkspaceBytes(const KernelInfo& kernel, const CheckedProblem& problem);

bool HasLayout(const Operand& operand, Layout layout);

}  // namespace kjudge
