#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kernels/base/status.h"

namespace kjudge {

// One setting of a library's algorithm. A configuration is a run of them, such as "e34k2v-1", which
// needs no quoting in a shell or a CSV file.
struct Setting {
  char letter = 0;
  int64_t value = 0;

  bool operator==(const Setting&) const = default;
};

std::string FormatSettings(std::span<const Setting> settings);

// Takes only what FormatSettings writes, so that one algorithm has one name.
absl::StatusOr<std::vector<Setting>> ParseSettings(absl::string_view word);

}  // namespace kjudge
