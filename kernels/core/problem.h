#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/core/attribute.h"
#include "kernels/core/operand.h"

namespace kjudge {

struct Problem {
  std::string op;
  std::vector<Operand> inputs;
  Attributes attributes;

  bool operator==(const Problem&) const = default;
};

// A size that kernels may put a limit on, such as a product's "m".
struct NamedExtent {
  absl::string_view name;
  int64_t value = 0;
  // Unless it is 0, a kernel must have a limit on it: one that never heard of it would be wrong.
  bool is_opt_in = false;
};

// What an op's definition derives from a problem.
struct Inference {
  Operand output;  // Always contiguous.
  double flops = 0;
  double pieces = 1;  // Rows or matrices: each costs a kernel some set-up.
  absl::InlinedVector<NamedExtent, 6> extents;
};

struct OpDefinition;

// A problem that its op accepts, in normal form: the op's own name, attributes of their declared
// types, defaults left out. Everything past the API's edge takes this type.
class CheckedProblem {
 public:
  static absl::StatusOr<CheckedProblem> From(Problem problem);

  const Problem& problem() const { return problem_; }
  const OpDefinition& definition() const { return *definition_; }
  const std::string& op() const { return problem_.op; }
  const std::vector<Operand>& inputs() const { return problem_.inputs; }
  const Attributes& attributes() const { return problem_.attributes; }
  const Operand& output() const { return inference_.output; }
  const Inference& inference() const { return inference_; }

  // A client declares and runs its op. The output is unknown, and stands as empty.
  bool external() const;
  // Inputs, then the output if it is known.
  DTypes dtypes() const;
  // The bytes that a kernel reads and writes at least.
  int64_t TrafficBytes() const;
  // The buffers of the inputs and the output together.
  int64_t TensorBytes() const;

  // The same problem over other views of the same dtypes and shapes.
  CheckedProblem WithInputs(std::vector<Operand> inputs) const;
  // The form that measurements are kept under.
  CheckedProblem Canonical() const;

 private:
  CheckedProblem(Problem problem, const OpDefinition& definition, Inference inference)
      : problem_(std::move(problem)), definition_(&definition), inference_(std::move(inference)) {}

  Problem problem_;
  const OpDefinition* definition_;
  Inference inference_;
};

absl::Status CheckCounts(size_t operands, size_t attributes);

// "cpu", "cuda:0": lower-case letters and digits, with an optional ordinal.
absl::Status CheckDeviceName(absl::string_view device);

inline absl::string_view BackendOf(absl::string_view device) {
  return device.substr(0, device.find(':'));
}

// Whether "vulkan" or "vulkan:1" names a device such as "vulkan:1".
inline bool NamesDevice(absl::string_view name, absl::string_view device) {
  return name == device || name == BackendOf(device);
}

}  // namespace kjudge
