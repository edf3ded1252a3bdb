#include "tests/fuzz/parsers.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "absl/strings/str_replace.h"
#include "client/cli/files/npy.h"
#include "judge_store/archive/export_file.h"
#include "kernels/base/file_descriptor.h"
#include "kernels/base/utf8.h"
#include "kernels/core/graph.h"
#include "kernels/core/spelling.h"
#include "kernels/core/workload.h"
#include "kernels/ranking/prediction/shape_point.h"
#include "server/formats/csv.h"
#include "server/formats/foreign_file.h"

namespace kjudge {
namespace {

absl::Status Require(bool kept, absl::string_view promise) {
  return kept ? absl::OkStatus() : absl::InternalError(promise);
}

absl::Status CheckPlain(absl::string_view message) {
  return Require(!message.empty() && IsPrintable(absl::StrReplaceAll(message, {{"\n", ""}})),
                 absl::StrCat("a refusal is plain text: ", message));
}

absl::Status CheckKey(const std::string& key) {
  const absl::StatusOr<CheckedProblem> again = ParseProblem(key);
  KJ_RETURN_IF_ERROR(Require(again.ok() && ProblemKey(*again) == key, "a key reads back: " + key));
  const Coordinates point = CoordinatesOf(*again, OutlineOf(*again));
  return Require(std::ranges::all_of(point, [](float at) { return std::isfinite(at); }),
                 "coordinates are finite");
}

absl::Status CheckProblem(const CheckedProblem& problem) {
  const std::string line = FormatProblem(problem);
  const absl::StatusOr<CheckedProblem> again = ParseProblem(line);
  KJ_RETURN_IF_ERROR(
      Require(again.ok() && FormatProblem(*again) == line, "it reads back: " + line));
  return CheckKey(ProblemKey(problem));
}

absl::Status FeedProblem(absl::string_view bytes) {
  const Workload workload = ParseWorkload(bytes, "file");
  for (const absl::Status& error : workload.errors) KJ_RETURN_IF_ERROR(CheckPlain(error.message()));
  const absl::StatusOr<CheckedProblem> problem = ParseProblem(bytes);
  return problem.ok() ? CheckProblem(*problem) : CheckPlain(problem.status().message());
}

absl::Status FeedGraph(absl::string_view bytes) {
  const absl::StatusOr<Graph> graph = ParseGraph(bytes, "file");
  if (!graph.ok()) return CheckPlain(graph.status().message());
  for (size_t i = 0; i < graph->size(); ++i) {
    const GraphValue& value = (*graph)[i];
    KJ_RETURN_IF_ERROR(Require(std::ranges::all_of(value.inputs, [i](size_t at) { return at < i; }),
                               "a node's inputs come before it"));
    if (value.problem) KJ_RETURN_IF_ERROR(CheckProblem(*value.problem));
  }
  return absl::OkStatus();
}

absl::Status FeedNpy(absl::string_view bytes) {
  const FileDescriptor file(memfd_create("npy", MFD_CLOEXEC));
  KJ_RETURN_IF_ERROR(Require(write(file.get(), bytes.data(), bytes.size()) == std::ssize(bytes),
                             "the input can be written"));
  const absl::StatusOr<NpyArray> array = ReadNpy(absl::StrCat("/proc/self/fd/", file.get()));
  if (!array.ok()) return CheckPlain(array.status().message());
  KJ_RETURN_IF_ERROR(Validate(array->operand));
  return CheckFitsBuffer(array->operand, array->data.size());
}

absl::Status FeedImport(absl::string_view bytes) {
  const absl::StatusOr<ForeignFile> file = ReadForeignFile(bytes, "E=4,N=8,device_name=GPU.json");
  if (!file.ok()) return CheckPlain(file.status().message());
  for (const std::string& complaint : file->complaints()) KJ_RETURN_IF_ERROR(CheckPlain(complaint));
  for (const ForeignFile::KeyedProblem& problem : file->problems())
    KJ_RETURN_IF_ERROR(CheckKey(problem.key));
  for (const ForeignFile::Row& row : file->rows()) {
    const bool timed = row.outcome == ForeignFile::Outcome::kTimed;
    KJ_RETURN_IF_ERROR(Require(timed == (row.nanoseconds > 0), "only a timed row has a time"));
    if (row.outcome == ForeignFile::Outcome::kWanted) continue;
    const std::string& name = file->variants().at(row.variant).name;
    const std::string field = CsvField(name);
    const std::optional<CsvRecord> record = CsvReader(field, ',').Next();
    KJ_RETURN_IF_ERROR(Require(
        record && record->fields.size() == 1 && WithoutFormulaGuard(record->fields[0]) == name,
        "a name survives an export: " + name));
  }
  return absl::OkStatus();
}

// Checksums would keep a fuzzer out of the records, so other input is a type, a key and a value.
absl::Status FeedExport(absl::string_view bytes) {
  if (bytes.size() < 2) return absl::OkStatus();
  if (bytes[0] == '{') {
    std::istringstream in{std::string(bytes)};
    const absl::Status read =
        ReadExport(in, [](const Record&, const Change&) { return absl::OkStatus(); });
    return read.ok() ? read : CheckPlain(read.message());
  }
  const size_t split = std::min<size_t>(2 + static_cast<uint8_t>(bytes[1]), bytes.size());
  const absl::StatusOr<Change> change = Decode({.type = static_cast<RecordType>(bytes[0]),
                                                .key = std::string(bytes.substr(2, split - 2)),
                                                .value = std::string(bytes.substr(split))});
  if (!change.ok()) return CheckPlain(change.status().message());
  return Require(Decode(Encode(*change)).ok(), "a record reads back");
}

}  // namespace

const std::map<std::string, FeedParser>& FuzzedParsers() {
  static const auto* const kParsers =
      new std::map<std::string, FeedParser>{{"problem", FeedProblem},
                                            {"graph", FeedGraph},
                                            {"npy", FeedNpy},
                                            {"import", FeedImport},
                                            {"export", FeedExport}};
  return *kParsers;
}

}  // namespace kjudge
