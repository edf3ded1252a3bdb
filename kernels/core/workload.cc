#include "kernels/core/workload.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "kernels/base/lines.h"
#include "kernels/base/text.h"
#include "kernels/core/spelling.h"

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
  const absl::Status read =
      ForEachLine(text, file_name, [&](int64_t number, absl::string_view line) {
        if (absl::StatusOr<WorkloadRow> row = ParseRow(SplitWords(line)); row.ok()) {
          workload.rows.push_back(*std::move(row));
        } else {
          workload.errors.push_back(Located(row.status(), file_name, ":", number));
        }
        return absl::OkStatus();
      });
  if (!read.ok()) workload.errors.push_back(read);
  return workload;
}

}  // namespace kjudge
