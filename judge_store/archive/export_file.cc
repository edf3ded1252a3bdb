#include "judge_store/archive/export_file.h"

#include <algorithm>
#include <cmath>
#include <istream>
#include <nlohmann/json.hpp>
#include <ostream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "kernels/base/hash.h"

namespace kjudge {
namespace {

constexpr const char* kExportMark = "kjudge_export";
constexpr absl::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string SumOf(const Record& record) {
  const uint64_t of_key = StableHash(record.key, static_cast<uint64_t>(record.type));
  return absl::StrCat(absl::Hex(
      static_cast<uint32_t>(StableHash(record.value.value_or(""), of_key)), absl::kZeroPad8));
}

std::string TextAt(const nlohmann::json& object, const char* name) {
  const auto found = object.find(name);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

int64_t CountAt(const nlohmann::json& object, const char* name) {
  const auto found = object.find(name);
  if (found == object.end() || !found->is_number()) return -1;
  const auto count = found->get<double>();  // Tools that rewrite JSON may spell 4 as 4.0.
  return count >= 0 && count == std::floor(count) ? SaturatingRound(count) : -1;
}

absl::StatusOr<Record> RecordOf(const nlohmann::json& object) {
  const auto* kind = std::ranges::find(kRecordKinds, TextAt(object, "type"), &RecordKind::name);
  if (kind == kRecordKinds.end()) return Invalid("it has no known \"type\"");
  Record record{.type = RecordType{kind->number}};
  if (!absl::Base64Unescape(TextAt(object, "key"), &record.key) ||
      !absl::Base64Unescape(TextAt(object, "value"), &record.value.emplace()) ||
      SumOf(record) != TextAt(object, "sum")) {
    return Invalid("the record is damaged: it fails its checksum");
  }
  return record;
}

absl::Status NotAnExport() {
  return Invalid("it is not a kjudge export, which starts with {\"", kExportMark, "\":");
}

// Follows a file through its lines. Exports may be joined end to end.
class ExportReader {
 public:
  using Visit = absl::FunctionRef<absl::Status(const Record&, Change)>;

  absl::Status Take(absl::string_view line, Visit visit) {
    const auto object = nlohmann::json::parse(line.begin(), line.end(), nullptr, false);
    if (!open_) return Begin(object);
    if (!object.is_object()) return Invalid("it is not a JSON object; is the file cut short?");
    if (object.contains("records")) {
      open_ = false;
      if (CountAt(object, "records") == records_) return absl::OkStatus();
      return Invalid("the export had ", CountAt(object, "records"), " records, and here are ",
                     records_);
    }
    KJ_ASSIGN_OR_RETURN(const Record record, RecordOf(object));
    absl::StatusOr<Change> change = Decode(record);
    if (!change.ok()) return Invalid("the record is damaged: its fields cannot be read");
    ++records_;
    return visit(record, *std::move(change));
  }

  absl::Status Finish() const {
    if (records_ < 0) return Invalid("the file is empty");
    return open_
               ? Invalid(
                     "the export is cut short: its last line, which counts the records, is missing")
               : absl::OkStatus();
  }

 private:
  absl::Status Begin(const nlohmann::json& header) {
    const int64_t format = CountAt(header, kExportMark);
    if (format < 1) return NotAnExport();
    if (const absl::Status known = CheckFormat("the export", format, kStoreFormat); !known.ok())
      return Invalid(known.message());
    open_ = true;
    records_ = 0;
    return absl::OkStatus();
  }

  bool open_ = false;
  int64_t records_ = -1;
};

}  // namespace

absl::Status WriteExport(Store& store, std::ostream& out) {
  out << "{\"" << kExportMark << "\":" << kStoreFormat << "}\n";
  int64_t records = 0;
  const auto write = [&](const Record& record, int64_t /*revision*/) -> absl::Status {
    const auto* kind =
        std::ranges::find(kRecordKinds, static_cast<uint8_t>(record.type), &RecordKind::number);
    if (kind == kRecordKinds.end()) return Decode(record).status();
    out << absl::StrCat(R"({"type":")", kind->name, R"(","key":")", absl::Base64Escape(record.key),
                        R"(","value":")", absl::Base64Escape(record.value.value_or("")),
                        R"(","sum":")", SumOf(record), "\"}\n");
    ++records;
    return absl::OkStatus();
  };
  KJ_RETURN_IF_ERROR(store.Snapshot(write).status());
  out << "{\"records\":" << records << "}\n";
  return absl::OkStatus();
}

bool StartsAnExport(absl::string_view start) {
  constexpr size_t kHeaderBytes = 256;
  return absl::StrContains(start.substr(0, kHeaderBytes), absl::StrCat("\"", kExportMark, "\""));
}

absl::Status CheckIsText(absl::string_view start) {
  if (absl::StartsWith(start, "SQLite format 3")) {
    return Invalid(
        "it is a store or a backup, not an export; start a daemon on it, and export from that");
  }
  if (absl::StartsWith(start, "\x1F\x8B"))
    return Invalid("it is compressed; run gunzip on it first");
  if (absl::StartsWith(start, "PK\x03\x04"))
    return Invalid("it is a workbook or a zip archive; save the sheet as CSV");
  return absl::OkStatus();
}

absl::Status ReadExport(std::istream& in,
                        absl::FunctionRef<absl::Status(const Record&, Change)> visit,
                        int64_t bytes) {
  // The longest record is a declaration of 100,000 variants with names of 256 bytes.
  constexpr size_t kLongestLine = 40 << 20;
  ExportReader reader;
  std::string buffer(kLongestLine, '\0');
  int64_t number = 1;
  for (; bytes > 0 && in.getline(buffer.data(), std::ssize(buffer)); ++number) {
    bytes -= in.gcount();
    const absl::string_view whole(buffer.data(), in.gcount() - (in.eof() ? 0 : 1));
    const absl::string_view line =
        absl::StripAsciiWhitespace(absl::StripPrefix(whole, kByteOrderMark));
    if (line.empty()) continue;
    absl::Status taken = reader.Take(line, visit);
    if (absl::IsInvalidArgument(taken)) return Located(taken, "line ", number);
    KJ_RETURN_IF_ERROR(taken);
  }
  if (in.bad()) return absl::InternalError("the file could not be read");
  if (bytes > 0 && !in.eof())
    return Invalid("line ", number, ": it is above the limit of ", kLongestLine, " bytes");
  return reader.Finish();
}

}  // namespace kjudge
