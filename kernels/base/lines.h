#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "kernels/base/status.h"

namespace kjudge {

enum class LineText : uint8_t {
  kTidied,  // Pasted characters become plain ones, and any # starts a comment.
  kCells,   // Pasted spaces become plain ones, and other characters stay.
  kExact,   // For paths and passwords: characters stay, and only a whole line is a comment.
};

// UTF-8 text with "\n" for every line ending, and without what editors and pasting bring in. Other
// bytes are refused.
absl::StatusOr<std::string> PlainText(absl::string_view text, absl::string_view file_name,
                                      LineText form = LineText::kTidied);

// Visits each line of a UTF-8 file that has more than a # comment, without the comment. Numbers
// count from 1. Stops at the first error, and starts it with "NAME:LINE: ".
absl::Status ForEachLine(
    absl::string_view text, absl::string_view file_name,
    absl::FunctionRef<absl::Status(int64_t number, absl::string_view line)> visit,
    LineText form = LineText::kTidied);

std::vector<absl::string_view> SplitWords(absl::string_view line);

}  // namespace kjudge
