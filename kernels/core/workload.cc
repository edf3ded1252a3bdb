#include "kernels/core/workload.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "kernels/base/limits.h"
#include "kernels/base/lines.h"
#include "kernels/base/text.h"
#include "kernels/core/spelling.h"

namespace kjudge {
namespace {

absl::StatusOr<WorkloadRow> ParseRow(absl::string_view line) {
  if (line.size() > kMaxLineBytes)
    return Invalid("the line is above the limit of ", kMaxLineBytes, " bytes");
  constexpr absl::string_view kCalls = "calls=";
  std::string spelling;
  int64_t calls = 0;
  for (const absl::string_view word : SplitWords(line)) {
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

// First, since a row takes a hundred times the memory of its line.
absl::Status CheckRowCount(absl::string_view text, absl::string_view file_name) {
  size_t rows = 0;
  return ForEachLine(text, file_name, [&rows](int64_t, absl::string_view) {
    if (++rows <= kMaxWorkloadRows) return absl::OkStatus();
    return Invalid("the workload is above the limit of ", kMaxWorkloadRows, " problems; split it");
  });
}

}  // namespace

Workload ParseWorkload(absl::string_view text, absl::string_view file_name) {
  if (absl::Status fits = CheckRowCount(text, file_name); !fits.ok())
    return {.errors = {std::move(fits)}};
  Workload workload;
  ForEachLine(text, file_name, [&](int64_t number, absl::string_view line) {
    if (absl::StatusOr<WorkloadRow> row = ParseRow(line); row.ok()) {
      workload.rows.push_back(*std::move(row));
    } else {
      workload.errors.push_back(Located(row.status(), file_name, ":", number));
    }
    return workload.errors.size() < kMaxWorkloadErrors ? absl::OkStatus() : absl::CancelledError();
  }).IgnoreError();
  return workload;
}

}  // namespace kjudge
