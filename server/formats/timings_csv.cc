#include "server/formats/timings_csv.h"

#include <algorithm>
#include <array>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "kernels/base/text.h"
#include "kernels/core/spelling.h"
#include "server/formats/csv.h"
#include "server/formats/number_column.h"

namespace kjudge {
namespace {

enum Column : uint8_t { kProblem, kKernel, kLatency, kDeviceClass, kBackend, kRevision, kColumns };

struct Heading {
  absl::string_view letters;
  Column column;
  double unit_ns = 0;
};
constexpr std::array<Heading, 8> kHeadings = {{{"problem", kProblem},
                                               {"kernel", kKernel},
                                               {"latencyns", kLatency, 1},
                                               {"latencyus", kLatency, 1e3},
                                               {"latencyms", kLatency, 1e6},
                                               {"deviceclass", kDeviceClass},
                                               {"backend", kBackend},
                                               {"revision", kRevision}}};

// "Latency (µs)" is latency_us. Null for a column of the user's own.
const Heading* HeadingOf(const std::string& field) {
  std::string letters =
      absl::AsciiStrToLower(absl::StrReplaceAll(field, {{"\u00B5", "u"}, {"\u03BC", "u"}}));
  std::erase_if(letters, [](char c) { return !absl::ascii_isalnum(c); });
  const auto* found = std::ranges::find(kHeadings, absl::string_view(letters), &Heading::letters);
  return found == kHeadings.end() ? nullptr : found;
}

class Header {
 public:
  explicit Header(const CsvRecord& record) : width_(record.fields.size()), line_(record.line) {
    for (size_t at = 0; at < width_ && !record.misquoted; ++at) {
      const Heading* heading = HeadingOf(record.fields[at]);
      if (heading == nullptr) continue;
      if (places_.at(heading->column)) repeated_ = record.fields[at];
      places_.at(heading->column) = at;
      if (at == 0) is_commented_ = absl::StartsWith(record.fields[0], "#");
      if (heading->column == kLatency) unit_ns_ = heading->unit_ns;
    }
  }

  // Of the three that it must have.
  int64_t needed_columns() const {
    return std::count_if(places_.begin(), places_.begin() + kDeviceClass,
                         [](const auto& place) { return place.has_value(); });
  }

  absl::Status Check() const {
    constexpr std::array kNames = {"problem", "kernel", "latency_ns, latency_us or latency_ms"};
    for (const Column column : {kProblem, kKernel, kLatency}) {
      if (!places_.at(column))
        return Invalid("line ", line_, ": the header has no column ", kNames.at(column));
    }
    if (repeated_.empty()) return absl::OkStatus();
    return Invalid("line ", line_, ": the column ", Quoted(repeated_),
                   " says what an earlier one does; keep one of them");
  }

  absl::string_view Cell(const CsvRecord& record, Column column) const {
    const size_t at = places_.at(column).value_or(record.fields.size());
    return at < record.fields.size() ? record.fields[at] : absl::string_view();
  }
  bool SaysTheSame(const Header& other) const {
    return places_ == other.places_ && unit_ns_ == other.unit_ns_;
  }
  bool starts_with_problem() const { return places_[kProblem] == 0; }
  // As numpy.savetxt writes it. One whose first column is headed # is not.
  bool is_commented() const { return is_commented_; }
  size_t width() const { return width_; }
  double unit_ns() const { return unit_ns_; }

 private:
  std::array<std::optional<size_t>, kColumns> places_;
  size_t width_;
  int64_t line_;
  double unit_ns_ = 0;
  bool is_commented_ = false;
  std::string repeated_;
};

// The likeliest header among the first rows, and a reader for what follows it.
absl::StatusOr<std::pair<Header, CsvReader>> FindHeader(absl::string_view text) {
  constexpr int kMostTitleRows = 50;
  const auto has_no_heading = [](const CsvRecord& record) {
    return Header(record).needed_columns() == 0;
  };
  std::optional<std::pair<Header, CsvReader>> best;
  for (const char separator : kCsvSeparators) {
    CsvReader reader(text, separator);
    for (int i = 0; i <= kMostTitleRows; ++i) {
      const std::optional<CsvRecord> record = reader.Next(has_no_heading);
      if (!record) break;
      Header header(*record);
      const int64_t lead = header.needed_columns() - (best ? best->first.needed_columns() : 0);
      // A comment may list the columns of a file that has another separator.
      const bool outranks_comment = best && best->first.is_commented() && !header.is_commented() &&
                                    best->second.separator() != separator;
      if (lead > 0 || (lead == 0 && outranks_comment)) best.emplace(std::move(header), reader);
    }
  }
  if (!best) {
    return Invalid(
        "it is not a kjudge export, a TunableOp file, Triton's autotune.json, an MoE config, or a "
        "CSV with the columns problem, kernel and latency_us");
  }
  KJ_RETURN_IF_ERROR(best->first.Check());
  return *std::move(best);
}

absl::StatusOr<CheckedProblem> ProblemIn(const CsvRecord& record, const Header& header) {
  const absl::string_view cell = WithoutFormulaGuard(header.Cell(record, kProblem));
  return ParseProblem(absl::StrReplaceAll(cell, {{"\u00D7", "x"}}));
}

absl::Status AddRow(const CsvRecord& record, const Header& header, const NumberColumn& times,
                    ForeignFile& file) {
  if (record.misquoted) return Invalid("a quote is not closed where its field ends");
  if (record.fields.size() > header.width()) {
    return Invalid("it has ", record.fields.size(), " fields, and the header ", header.width(),
                   "; put quotes around a field that has the separator in it");
  }
  const auto cell = [&](Column column) { return WithoutFormulaGuard(header.Cell(record, column)); };
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, ProblemIn(record, header));
  KJ_ASSIGN_OR_RETURN(const std::string time,
                      times.Normalise(cell(kLatency), /*usually_whole=*/header.unit_ns() == 1));
  return file.AddTiming(problem,
                        {.name = std::string(cell(kKernel)),
                         .revision = std::string(cell(kRevision)),
                         .device_class = std::string(cell(kDeviceClass)),
                         .backend = absl::AsciiStrToLower(BackendOf(cell(kBackend)))},
                        time, header.unit_ns());
}

// A row's first cell may start with # too, as in #N/A. No problem does.
bool IsCommentLine(const CsvRecord& record, const Header& header) {
  if (Header(record).Check().ok()) return false;
  return header.starts_with_problem() ||
         (!IsNumber(header.Cell(record, kLatency)) && !ProblemIn(record, header).ok());
}

// Files may be joined end to end, each with its header. Returns how many rows are commented out.
absl::StatusOr<int64_t> ForEachRow(
    Header header, CsvReader reader,
    absl::FunctionRef<absl::Status(const CsvRecord&, const Header&)> visit) {
  int64_t commented_out = 0;
  const auto is_comment = [&](const CsvRecord& record) {
    if (!IsCommentLine(record, header)) return false;
    commented_out += IsNumber(header.Cell(record, kLatency)) ? 1 : 0;
    return true;
  };
  while (const std::optional<CsvRecord> record = reader.Next(is_comment)) {
    const absl::string_view time = header.Cell(*record, kLatency);
    const bool has_digits =
        !time.empty() && time.find_first_not_of("0123456789.,") == absl::string_view::npos;
    if (has_digits || !Header(*record).Check().ok()) {
      KJ_RETURN_IF_ERROR(visit(*record, header));
      continue;
    }
    Header next(*record);
    if (next.is_commented() && !header.is_commented()) {
      if (next.SaysTheSame(header)) continue;
      return Invalid("line ", record->line,
                     ": it may be a comment or the header of the rows below; remove the line or "
                     "its #");
    }
    header = std::move(next);
  }
  return commented_out;
}

}  // namespace

absl::StatusOr<ForeignFile> ReadTimingsCsv(absl::string_view text, DecimalMark decimal) {
  KJ_ASSIGN_OR_RETURN(const auto found, FindHeader(text));
  const auto& [first, reader] = found;
  NumberColumn times(reader.separator(), decimal);
  ForeignFile file;
  const auto notice = [&times](const CsvRecord& record, const Header& header) {
    times.Notice(header.Cell(record, kLatency));
    return absl::OkStatus();
  };
  const auto add = [&](const CsvRecord& record, const Header& header) {
    return file.Take(AddRow(record, header, times, file), "line", record.line);
  };
  KJ_RETURN_IF_ERROR(ForEachRow(first, reader, notice).status());
  KJ_ASSIGN_OR_RETURN(const int64_t commented_out, ForEachRow(first, reader, add));
  if (commented_out > 0)
    file.notes.push_back(absl::StrCat("rows that # comments out were left out: ", commented_out));
  return file;
}

}  // namespace kjudge
