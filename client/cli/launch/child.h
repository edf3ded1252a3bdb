#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace kjudge {

struct ChildEnding {
  int status = 0;  // As a shell gives it: 128 more than a signal that ended it.
  bool was_interrupted = false;
};

// Runs a command to its end, and passes signals on to it. NOT_FOUND means no such command.
absl::StatusOr<ChildEnding> RunChild(std::vector<std::string> command);

}  // namespace kjudge
