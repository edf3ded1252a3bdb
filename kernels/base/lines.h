#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "kernels/base/status.h"

namespace kjudge {

// UTF-8 text with "\n" for every line ending, and without what editors and pasting bring in.
absl::StatusOr<std::string> PlainText(absl::string_view text, absl::string_view file_name);

// Visits each line of a UTF-8 file that has more than a # comment, without the comment. Numbers
// count from 1. Stops at the first error, and starts it with "NAME:LINE: ".
absl::Status ForEachLine(
    absl::string_view text, absl::string_view file_name,
    absl::FunctionRef<absl::Status(int64_t number, absl::string_view line)> visit);

std::vector<absl::string_view> SplitWords(absl::string_view line);

}  // namespace kjudge
