#include "kernels/core/workload.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "kernels/core/spelling.h"
#include "kernels/core/text.h"

namespace kjudge {
namespace {

absl::StatusOr<WorkloadRow> ParseRow(const std::vector<absl::string_view>& words) {
  constexpr absl::string_view kCalls = "calls=";
  std::string spelling;
  int64_t calls = 0;
  for (const absl::string_view word : words) {
    if (!absl::StartsWithIgnoreCase(word, kCalls)) {
      absl::StrAppend(&spelling, word, " ");
    } else if (calls != 0) {
      return Invalid("calls= is given twice");
    } else if (!absl::SimpleAtoi(word.substr(kCalls.size()), &calls) || calls < 1) {
      return Invalid(Quoted(word), " needs a whole number above 0");
    }
  }
  KJ_ASSIGN_OR_RETURN(CheckedProblem problem, ParseProblem(spelling));
  return WorkloadRow{.problem = std::move(problem), .calls = std::max<int64_t>(calls, 1)};
}

}  // namespace

Workload ParseWorkload(absl::string_view text, absl::string_view file_name) {
  Workload workload;
  if (absl::StrContains(text, '\0')) {
    workload.errors.push_back(
        Invalid(file_name, " is UTF-16 or binary, not UTF-8 text; save it as UTF-8"));
    return workload;
  }
  // Editors add byte-order marks, and pasted text brings no-break spaces and multiplication signs.
  const std::string plain = absl::StrReplaceAll(
      text, {{"\r\n", "\n"}, {"\r", "\n"}, {"\uFEFF", ""}, {"\u00A0", " "}, {"\u00D7", "x"}});
  int64_t number = 0;
  for (const absl::string_view line : absl::StrSplit(plain, '\n')) {
    ++number;
    const std::vector<absl::string_view> words = absl::StrSplit(
        line.substr(0, line.find('#')), absl::ByAnyChar(" \t\f\v"), absl::SkipEmpty());
    if (words.empty()) continue;
    if (absl::StatusOr<WorkloadRow> row = ParseRow(words); row.ok()) {
      workload.rows.push_back(*std::move(row));
    } else {
      workload.errors.push_back(Located(row.status(), file_name, ":", number));
    }
  }
  return workload;
}

}  // namespace kjudge
