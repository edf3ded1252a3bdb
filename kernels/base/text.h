#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "kernels/base/status.h"

namespace kjudge {

// A user's text for an error message: in quotes, escaped, and cut when long.
std::string Quoted(absl::string_view text);

// With every byte that is not printable ASCII as \xNN, so that it cannot steer a terminal.
std::string Printable(absl::string_view text);

// " (did you mean X?)" for the known name nearest to `given`, or "" when none is near.
std::string Suggestion(absl::string_view given, const std::vector<std::string>& known);

// Names are non-empty printable ASCII of at most kMaxNameBytes. `what` names it in the error.
absl::Status CheckName(absl::string_view what, absl::string_view name);

// "512M", "4GiB", "1.5g" or plain bytes. Every suffix is a power of 1024.
absl::StatusOr<int64_t> ParseBytes(absl::string_view text);

std::string FormatBytes(int64_t bytes);
std::string FormatNanoseconds(int64_t nanoseconds);

}  // namespace kjudge
