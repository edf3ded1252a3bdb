#include "server/formats/tunable_file.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/base/limits.h"
#include "kernels/base/text.h"
#include "kernels/base/utf8.h"
#include "server/formats/number_column.h"
#include "server/formats/tunable_problem.h"

namespace kjudge {
namespace {

constexpr size_t kTimeField = 3;

bool IsValidator(const CsvRecord& record) {
  return absl::EqualsIgnoreCase(record.fields[0], kValidatorOp);
}

bool IsTunableOp(const std::string& field) {
  // A space would make it a timings CSV's problem.
  return absl::StrContains(absl::AsciiStrToLower(field), "tunableop_") &&
         field.find_first_of(" ,;\t|.") == std::string::npos;
}

// With PYTORCH_TUNABLEOP_BLAS_LOG=1, either kind of row ends in
// "BLAS_PARAMS: - { function: matmul, M: ... }", commas and all.
bool IsUntuned(const CsvRecord& record) {
  return record.fields.size() == 2 ||
         (record.fields.size() > 2 && absl::StartsWithIgnoreCase(record.fields[2], "BLAS_PARAMS:"));
}

// PyTorch would take a comma for the end of the field.
absl::Status CheckTunableField(absl::string_view what, absl::string_view field) {
  KJ_RETURN_IF_ERROR(CheckName(what, field));
  if (!absl::StrContains(field, ',')) return absl::OkStatus();
  return Invalid(what, " ", Quoted(field), " has a comma in it");
}

absl::Status AddValidator(const CsvRecord& record, ForeignFile& file) {
  constexpr size_t kMostValidators = 64;
  if (record.misquoted || record.fields.size() != 3 || file.validators.size() == kMostValidators)
    return Invalid("a validator is Validator,NAME,VALUE, and there are at most ", kMostValidators);
  const std::string& name = record.fields[1];
  const std::string& value = record.fields[2];
  KJ_RETURN_IF_ERROR(CheckTunableField("the validator's name", name));
  KJ_RETURN_IF_ERROR(CheckTunableField("the validator's value", value));
  for (const auto& [earlier_name, earlier] : file.validators) {
    if (earlier_name != name) continue;
    if (earlier == value) return absl::OkStatus();
    return Invalid(name, " is ", value, " here and ", earlier,
                   " above; import the results of each set-up as a file of its own");
  }
  file.validators.emplace_back(name, value);
  return absl::OkStatus();
}

absl::Status AddTunableRow(const CsvRecord& record, const NumberColumn& times, bool has_results,
                           ForeignFile& file) {
  const std::vector<std::string>& fields = record.fields;
  const bool untuned = !has_results && IsUntuned(record);
  if (record.misquoted || !IsTunableOp(fields[0]) || (!untuned && fields.size() <= kTimeField))
    return Invalid("it is not OP,PARAMETERS", has_results ? ",SOLUTION,TIME" : "",
                   "; is it cut short?");
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, TunableProblem(fields[0], fields[1]));
  if (untuned) return file.Add(problem, {}, ForeignFile::Outcome::kWanted);
  KJ_RETURN_IF_ERROR(CheckTunableField("the parameters' signature", fields[1]));
  KJ_RETURN_IF_ERROR(CheckTunableField("the solution", fields[2]));
  KJ_ASSIGN_OR_RETURN(const std::string time, times.Normalise(fields[kTimeField]));
  std::string result = absl::StrCat(fields[2], ",", time);
  if (fields.size() > kTimeField + 1) {
    if (absl::ascii_isdigit(fields[kTimeField + 1][0]))
      return Invalid("it has more than four fields; is its time's decimal mark a comma?");
    absl::StrAppend(&result, ",",
                    absl::StrJoin(fields.begin() + kTimeField + 1, fields.end(), ", "));
  }
  if (result.size() > kMaxReasonBytes || !IsPrintable(result))
    return Invalid("it must be printable text, within the limit of ", kMaxReasonBytes, " bytes");
  KJ_RETURN_IF_ERROR(std::isinf(TunableMilliseconds(result))
                         ? file.Add(problem, {fields[2]}, ForeignFile::Outcome::kWon)
                         : file.AddTiming(problem, {fields[2]}, time, 1e6));
  file.spellings.push_back({file.rows().size() - 1, fields[0], fields[1], std::move(result)});
  return absl::OkStatus();
}

}  // namespace

double TunableMilliseconds(absl::string_view result) {
  const std::vector<absl::string_view> fields = absl::StrSplit(result, absl::MaxSplits(',', 2));
  double time = 0;
  const bool timed = fields.size() > 1 && absl::SimpleAtod(fields[1], &time) && time > 0;
  return timed ? time : std::numeric_limits<double>::infinity();
}

std::string TunableText(const std::string& op, const std::string& parameters,
                        const std::string& result) {
  std::string line = absl::StrCat(CsvField(op), ",", CsvField(parameters));
  for (absl::string_view field : absl::StrSplit(result, ',')) {
    const bool spaced = absl::ConsumePrefix(&field, " ");
    absl::StrAppend(&line, spaced ? ", " : ",", CsvField(field));
  }
  return line;
}

std::optional<CsvReader> FindTunableLines(absl::string_view text) {
  constexpr int kMostTitleRows = 10;
  for (const char separator : kCsvSeparators) {
    CsvReader reader(text, separator);
    std::optional<CsvReader> damaged;  // At a row with sizes such as nn_8_8_8, which is no title.
    for (int i = 0; i <= kMostTitleRows; ++i) {
      const CsvReader before = reader;
      const std::optional<CsvRecord> record = reader.Next();
      if (!record) break;
      const std::vector<std::string>& fields = record->fields;
      if (fields.size() > 1 && !absl::StrContains(fields[1], ' ') &&
          (IsValidator(*record) || IsTunableOp(fields[0])))
        return damaged.value_or(before);
      if (!damaged && fields.size() > 1 && fields[1].find('_') == 2) damaged = before;
    }
  }
  return std::nullopt;
}

absl::StatusOr<ForeignFile> ReadTunableFile(CsvReader reader, DecimalMark decimal) {
  NumberColumn times(reader.separator(), decimal);
  bool has_results = false;
  for (CsvReader ahead = reader; const std::optional<CsvRecord> record = ahead.Next();) {
    if (record->fields.size() <= kTimeField || IsUntuned(*record)) continue;
    has_results = true;
    times.Notice(record->fields[kTimeField]);
  }
  ForeignFile file;
  while (std::optional<CsvRecord> record = reader.Next()) {
    for (std::string& field : record->fields) field = std::string(WithoutFormulaGuard(field));
    if (IsValidator(*record)) {
      // Rows mean nothing under the wrong validators, so this is no row to skip.
      KJ_RETURN_IF_ERROR(Located(AddValidator(*record, file), "line ", record->line));
    } else {
      KJ_RETURN_IF_ERROR(
          file.Take(AddTunableRow(*record, times, has_results, file), "line", record->line));
    }
  }
  return file;
}

}  // namespace kjudge
