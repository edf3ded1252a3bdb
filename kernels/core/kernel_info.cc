#include "kernels/core/kernel_info.h"

#include <algorithm>
#include <array>

namespace kjudge {
namespace {

bool IsMatrixAlong(const Operand& operand, size_t outer, size_t inner) {
  return (operand.shape[inner] == 1 || operand.strides[inner] == 1) &&
         (operand.shape[outer] == 1 || operand.strides[outer] >= operand.shape[inner]);
}

bool Satisfies(const Operand& operand, const LayoutLimit& limit) {
  return HasLayout(operand, limit.layout) &&
         (limit.align_bytes == 1 || AlignBytes(operand) >= limit.align_bytes);
}

std::string LayoutRefusal(const Operand& operand, const LayoutLimit& limit) {
  constexpr std::array kLayouts = {"", "contiguous", "a row-major matrix",
                                   "a row-major or column-major matrix"};
  if (HasLayout(operand, limit.layout)) {
    return absl::StrCat("operand ", limit.input + 1, " is aligned to ", AlignBytes(operand),
                        " bytes, below ", limit.align_bytes);
  }
  return absl::StrCat("operand ", limit.input + 1, " is not ",
                      kLayouts.at(static_cast<size_t>(limit.layout)));
}

std::string ShapeRefusal(const ShapeLimit& limit, int64_t value) {
  const bool above = value > limit.most;
  return absl::StrCat(limit.extent, " = ", value, above ? " is above " : " is below ",
                      above ? limit.most : limit.least);
}

}  // namespace

bool HasLayout(const Operand& operand, Layout layout) {
  if (layout == Layout::kAny || IsContiguous(operand)) return true;
  const size_t rank = operand.shape.size();
  if (layout == Layout::kContiguous || rank < 2) return false;
  return IsMatrixAlong(operand, rank - 2, rank - 1) ||
         (layout == Layout::kBlasMatrix && IsMatrixAlong(operand, rank - 1, rank - 2));
}

bool WithinLimits(const KernelInfo& kernel, const CheckedProblem& problem, std::string* reason) {
  const auto refuse = [reason](const auto& describe) {
    if (reason != nullptr) *reason = describe();
    return false;
  };
  const auto& extents = problem.inference().extents;
  for (const ShapeLimit& limit : kernel.shape_limits) {
    const auto* extent =
        std::ranges::find(extents, absl::string_view(limit.extent), &NamedExtent::name);
    if (extent == extents.end()) {
      return refuse(
          [&] { return absl::StrCat(problem.op(), " has no size named ", limit.extent); });
    }
    if (extent->value < limit.least || extent->value > limit.most) {
      return refuse([&] { return ShapeRefusal(limit, extent->value); });
    }
  }
  for (const NamedExtent& extent : extents) {
    const auto names_it = [&](const ShapeLimit& limit) { return limit.extent == extent.name; };
    if (extent.is_opt_in && extent.value != 0 &&
        std::ranges::none_of(kernel.shape_limits, names_it))
      return refuse([&] { return absl::StrCat("it does not take ", extent.name); });
  }
  for (const LayoutLimit& limit : kernel.layout_limits) {
    const Operand& input = problem.inputs().at(limit.input);
    if (!limit.copy_allowed && !Satisfies(input, limit)) {
      return refuse([&] { return LayoutRefusal(input, limit); });
    }
  }
  return true;
}

InputSet InputsToFix(const KernelInfo& kernel, const CheckedProblem& problem) {
  InputSet inputs = 0;
  for (const LayoutLimit& limit : kernel.layout_limits) {
    if (!Satisfies(problem.inputs().at(limit.input), limit)) inputs |= 1U << limit.input;
  }
  return inputs;
}

int64_t CopyBytes(InputSet inputs, const CheckedProblem& problem) {
  int64_t bytes = 0;
  for (size_t i = 0; i < problem.inputs().size(); ++i) {
    if (Contains(inputs, i)) bytes += DenseBytes(problem.inputs()[i]);
  }
  return bytes;
}

CheckedProblem WithFixedLayouts(const KernelInfo& kernel, const CheckedProblem& problem) {
  const InputSet to_fix = InputsToFix(kernel, problem);
  std::vector<Operand> fixed = problem.inputs();
  for (size_t i = 0; i < fixed.size(); ++i) {
    if (Contains(to_fix, i)) fixed[i] = Operand::Contiguous(fixed[i].dtype, fixed[i].shape);
  }
  return problem.WithInputs(std::move(fixed));
}

int64_t WorkspaceBytes(const KernelInfo& kernel, const CheckedProblem& problem) {
  return SaturatingAdd(kernel.workspace_bytes, CopyBytes(InputsToFix(kernel, problem), problem));
}

}  // namespace kjudge
