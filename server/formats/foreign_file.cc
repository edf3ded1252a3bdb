#include "server/formats/foreign_file.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "kernels/base/checked_math.h"
#include "kernels/base/lines.h"
#include "kernels/base/text.h"
#include "kernels/base/utf8.h"
#include "kernels/core/spelling.h"
#include "server/formats/foreign_json.h"
#include "server/formats/moe_config.h"
#include "server/formats/timings_csv.h"
#include "server/formats/triton_cache.h"
#include "server/formats/tunable_file.h"

namespace kjudge {
namespace {

absl::Status CheckVariant(const ForeignFile::Variant& variant) {
  KJ_RETURN_IF_ERROR(CheckName("the kernel's name", variant.name));
  if (!variant.revision.empty()) KJ_RETURN_IF_ERROR(CheckName("the revision", variant.revision));
  if (!variant.device_class.empty()) KJ_RETURN_IF_ERROR(CheckClassName(variant.device_class));
  return variant.backend.empty() ? absl::OkStatus() : CheckDeviceName(variant.backend);
}

}  // namespace

absl::Status CheckClassName(const std::string& name) {
  KJ_RETURN_IF_ERROR(CheckName("the device class", name));
  if (std::ranges::any_of(name, [](char c) { return absl::ascii_isalnum(c) || IsBeyondAscii(c); }))
    return absl::OkStatus();
  return Invalid("the device class ", Quoted(name), " needs a letter or a digit");
}

absl::Status ForeignFile::AddTiming(const CheckedProblem& problem, Variant variant,
                                    absl::string_view time, double unit_ns) {
  constexpr double kLongestNs = 1e17;
  if (time == "inf") return Add(problem, std::move(variant), Outcome::kFailed);
  double value = 0;
  if (!absl::SimpleAtod(time, &value) || !(value > 0) || value * unit_ns > kLongestNs)
    return Invalid("the time ", Quoted(time), " must be above 0 and below three years");
  return Add(problem, std::move(variant), Outcome::kTimed,
             std::max<int64_t>(SaturatingRound(value * unit_ns), 1));
}

absl::Status ForeignFile::Add(const CheckedProblem& problem, Variant variant, Outcome outcome,
                              int64_t nanoseconds) {
  if (outcome != Outcome::kWanted) KJ_RETURN_IF_ERROR(CheckVariant(variant));
  const auto [named, is_new_variant] = variant_numbers_.try_emplace(variant, variants_.size());
  if (is_new_variant) variants_.push_back(std::move(variant));
  const auto [keyed, is_new] = problem_numbers_.try_emplace(ProblemKey(problem), problems_.size());
  if (is_new) {
    KeyedProblem& added = problems_.emplace_back(keyed->first, problem.op(), problem.dtypes());
    for (const Operand& input : problem.inputs()) {
      if (!input.device.empty()) added.backend = std::string(BackendOf(input.device));
    }
  }
  rows_.push_back({keyed->second, named->second, outcome, nanoseconds});
  return absl::OkStatus();
}

absl::Status ForeignFile::Take(const absl::Status& outcome, absl::string_view unit,
                               int64_t number) {
  constexpr size_t kMostComplaints = 10;
  if (rows_.size() > kMostRows || problems_.size() > kMostProblems ||
      variants_.size() > kMostVariants) {
    return Invalid("it is above the limit of ", kMostRows, " rows, ", kMostProblems,
                   " problems or ", kMostVariants, " kernels; split it");
  }
  if (outcome.ok()) return absl::OkStatus();
  if (absl::IsFailedPrecondition(outcome))
    return Invalid(unit, " ", number, ": ", outcome.message());
  ++bad_rows_;
  if (complaints_.size() < kMostComplaints)
    complaints_.push_back(absl::StrCat(unit, " ", number, ": ", outcome.message()));
  return absl::OkStatus();
}

absl::StatusOr<ForeignFile> ReadForeignFile(absl::string_view text, absl::string_view path,
                                            DecimalMark decimal) {
  KJ_ASSIGN_OR_RETURN(const std::string plain, PlainText(text, "it", LineText::kCells));
  const absl::string_view content = absl::StripAsciiWhitespace(plain);
  if (content.empty()) {
    ForeignFile file;
    file.is_empty = true;
    file.notes.emplace_back("the file is empty");
    return file;
  }
  if (absl::StartsWith(content, "{")) {
    KJ_ASSIGN_OR_RETURN(const ForeignJson object, ParseForeignJson(plain));
    if (IsMoeConfig(object)) return ReadMoeConfig(object, plain, path);
    return ReadTritonCache(object, path.substr(path.rfind('/') + 1));
  }
  if (const std::optional<CsvReader> reader = FindTunableLines(plain))
    return ReadTunableFile(*reader, decimal);
  return ReadTimingsCsv(plain, decimal);
}

}  // namespace kjudge
