#include "server/formats/timings_csv.h"

#include <algorithm>
#include <array>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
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
  size_t width() const { return width_; }
  double unit_ns() const { return unit_ns_; }

 private:
  std::array<std::optional<size_t>, kColumns> places_;
  size_t width_;
  int64_t line_;
  double unit_ns_ = 0;
  std::string repeated_;
};

// The likeliest header among the first rows, and a reader for what follows it.
absl::StatusOr<std::pair<Header, CsvReader>> FindHeader(absl::string_view text) {
  constexpr int kMostTitleRows = 50;
  std::optional<std::pair<Header, CsvReader>> best;
  for (const char separator : kCsvSeparators) {
    CsvReader reader(text, separator);
    for (int i = 0; i <= kMostTitleRows; ++i) {
      const std::optional<CsvRecord> record = reader.Next();
      if (!record) break;
      Header header(*record);
      if (header.needed_columns() > (best ? best->first.needed_columns() : 0))
        best.emplace(std::move(header), reader);
    }
  }
  if (!best) {
    return Invalid(
        "it is not a kjudge export, a TunableOp file, Triton's autotune.json, or a CSV with the "
        "columns problem, kernel and latency_us");
  }
  KJ_RETURN_IF_ERROR(best->first.Check());
  return *std::move(best);
}

absl::Status AddRow(const CsvRecord& record, const Header& header, const NumberColumn& times,
                    ForeignFile& file) {
  if (record.misquoted) return Invalid("a quote is not closed where its field ends");
  if (record.fields.size() > header.width()) {
    return Invalid("it has ", record.fields.size(), " fields, and the header ", header.width(),
                   "; put quotes around a field that has the separator in it");
  }
  const auto cell = [&](Column column) { return WithoutFormulaGuard(header.Cell(record, column)); };
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, ParseProblem(cell(kProblem)));
  KJ_ASSIGN_OR_RETURN(const std::string time,
                      times.Normalise(cell(kLatency), /*usually_whole=*/header.unit_ns() == 1));
  return file.AddTiming(problem,
                        {.name = std::string(cell(kKernel)),
                         .revision = std::string(cell(kRevision)),
                         .device_class = std::string(cell(kDeviceClass)),
                         .backend = absl::AsciiStrToLower(BackendOf(cell(kBackend)))},
                        time, header.unit_ns());
}

// Files may be joined end to end, each with its header.
absl::Status ForEachRow(Header header, CsvReader reader,
                        absl::FunctionRef<absl::Status(const CsvRecord&, const Header&)> visit) {
  while (const std::optional<CsvRecord> record = reader.Next()) {
    if (Header next(*record); next.Check().ok()) {
      header = std::move(next);
    } else {
      KJ_RETURN_IF_ERROR(visit(*record, header));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ForeignFile> ReadTimingsCsv(absl::string_view text) {
  KJ_ASSIGN_OR_RETURN(const auto found, FindHeader(text));
  const auto& [first, reader] = found;
  NumberColumn times(reader.separator());
  ForeignFile file;
  const auto notice = [&times](const CsvRecord& record, const Header& header) {
    times.Notice(header.Cell(record, kLatency));
    return absl::OkStatus();
  };
  const auto add = [&](const CsvRecord& record, const Header& header) {
    return file.Take(AddRow(record, header, times, file), "line", record.line);
  };
  KJ_RETURN_IF_ERROR(ForEachRow(first, reader, notice));
  KJ_RETURN_IF_ERROR(ForEachRow(first, reader, add));
  return file;
}

}  // namespace kjudge
