#pragma once

#include <cstddef>
#include <vector>

#include "kernels/core/problem.h"

namespace kjudge {

enum class OpClass : uint8_t {
  kElementwise,
  kReduction,
  kRow,
  kMatmul,
  kAttention,
  kConvolution,
  kMove,
  kExternal,
};

struct AttributeSpec {
  absl::string_view name;
  AttributeType type = AttributeType::kBool;
};

struct OpDefinition {
  absl::string_view name;
  absl::string_view fuel_name;
  OpClass op_class = OpClass::kElementwise;
  size_t arity = 1;
  bool takes_one_more = false;      // An optional operand, such as a bias.
  absl::string_view operand_names;  // For errors, where they are not alike.
  std::vector<AttributeSpec> attributes;
  // Checks dtypes and shapes, and drops or normalises attributes. Its errors are phrases that
  // follow the op's name: "needs matching inner sizes".
  absl::StatusOr<Inference> (*infer)(Problem&) = nullptr;
  // Small awkward operands that a kernel must get right before it serves anyone. $0, $1 and so
  // on stand for the input dtypes, and $out for the output's.
  std::vector<absl::string_view> edge_cases;
  // For a kernel whose limits exclude all of those.
  std::vector<absl::string_view> large_edge_cases;
};

const std::vector<OpDefinition>& BuiltInOps();

// Takes any letter case, and Fuel's names.
absl::StatusOr<const OpDefinition*> FindOp(absl::string_view name);

}  // namespace kjudge
