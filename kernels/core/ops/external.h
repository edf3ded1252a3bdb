#pragma once

#include "absl/strings/match.h"
#include "kernels/core/op.h"

namespace kjudge {

// An op that a client declares and runs itself has a dot in its name.
inline bool IsExternalOp(absl::string_view name) { return absl::StrContains(name, '.'); }

// Stands for every external op: any operands, any attributes, and no known output.
const OpDefinition& ExternalOp();

// An external op's name once it is checked, or a built-in op's own name.
absl::StatusOr<std::string> OwnOpName(absl::string_view name);

}  // namespace kjudge
