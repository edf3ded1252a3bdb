#include "server/formats/number_column.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

constexpr char kNoMark = '\0';
constexpr char kEitherMark = '?';

char OtherMark(char mark) { return mark == '.' ? ',' : '.'; }

// The decimal mark that the cell itself shows.
char DecimalMarkOf(absl::string_view cell) {
  const size_t last = cell.find_last_of(".,");
  if (last == absl::string_view::npos) return kNoMark;
  const char mark = cell[last];
  if (cell.find(mark) < last) return OtherMark(mark);
  const bool could_group = last >= 1 && last <= 3 && cell[0] != '0' && cell.size() == last + 4 &&
                           std::ranges::count_if(cell, absl::ascii_isdigit) + 1 == std::ssize(cell);
  return could_group ? kEitherMark : mark;
}

std::optional<std::string> SpelledPlainly(absl::string_view cell, char decimal_mark) {
  const size_t end = std::min(cell.find_first_of(std::string{decimal_mark, 'e', 'E'}), cell.size());
  const std::string group_marks = {OtherMark(decimal_mark), ' ', '\''};
  const std::vector<absl::string_view> groups =
      absl::StrSplit(cell.substr(0, end), absl::ByAnyChar(group_marks));
  for (size_t i = 1; i < groups.size(); ++i) {
    if (groups[i].size() != 3 || groups[0].empty() || groups[0].size() > 3) return std::nullopt;
  }
  std::string plain = absl::StrCat(absl::StrJoin(groups, ""), cell.substr(end));
  std::ranges::replace(plain, decimal_mark, '.');
  double value = 0;
  const bool is_number = plain.find_first_not_of("0123456789.eE+-") == std::string::npos &&
                         absl::SimpleAtod(plain, &value);
  return is_number ? std::optional(plain) : std::nullopt;
}

bool IsInfinity(absl::string_view cell) {
  return absl::EqualsIgnoreCase(cell, "inf") || absl::EqualsIgnoreCase(cell, "infinity") ||
         cell == "\u221E";
}

}  // namespace

bool IsNumber(absl::string_view cell) {
  return IsInfinity(absl::StripPrefix(cell, "+")) || SpelledPlainly(cell, '.') ||
         SpelledPlainly(cell, ',');
}

void NumberColumn::Notice(absl::string_view cell) {
  cell = absl::StripPrefix(cell, "+");
  const char mark = DecimalMarkOf(cell);
  if (mark == kNoMark || mark == kEitherMark || !SpelledPlainly(cell, mark)) return;
  (mark == '.' ? has_decimal_points_ : has_decimal_commas_) = true;
}

absl::StatusOr<char> NumberColumn::MarkFor(absl::string_view cell, bool usually_whole) const {
  const char own = DecimalMarkOf(cell);
  if (own == kNoMark) return '.';
  if (stated_ != DecimalMark::kUnstated) {
    const char stated = stated_ == DecimalMark::kPoint ? '.' : ',';
    if (own == kEitherMark || own == stated) return stated;
    return Invalid("the time ", Quoted(cell), " is not a number with the mark of --decimal");
  }
  if (own != kEitherMark) return own;
  if (has_decimal_points_ != has_decimal_commas_) return has_decimal_points_ ? '.' : ',';
  // Commas between fields and decimal points are the format's own spelling.
  if (!has_decimal_commas_ && separator_ == ',' && absl::StrContains(cell, '.') && !usually_whole)
    return '.';
  return Error(absl::StatusCode::kFailedPrecondition, "the time ", Quoted(cell),
               " is ambiguous: it is ", SpelledPlainly(cell, '.').value_or(""),
               " with --decimal point and ", SpelledPlainly(cell, ',').value_or(""),
               " with --decimal comma, and the rest of its column does not tell; give one of them");
}

absl::StatusOr<std::string> NumberColumn::Normalise(absl::string_view cell,
                                                    bool usually_whole) const {
  if (cell.empty()) return Invalid("the time is missing");
  const absl::string_view size = absl::StripPrefix(cell, "+");
  if (IsInfinity(size)) return "inf";
  if (absl::StartsWith(size, "-")) return Invalid("the time ", Quoted(cell), " is negative");
  KJ_ASSIGN_OR_RETURN(const char mark, MarkFor(size, usually_whole));
  std::optional<std::string> plain = SpelledPlainly(size, mark);
  if (!plain) return Invalid("the time ", Quoted(cell), " is not a number");
  return *std::move(plain);
}

}  // namespace kjudge
