#include "client/cli/output.h"

#include <algorithm>
#include <ctime>
#include <iostream>

#include "absl/strings/str_format.h"
#include "client/cli/plain_streams.h"
#include "kernels/base/terminal.h"
#include "kernels/base/text.h"
#include "kernels/core/workload.h"

namespace kjudge {
namespace {

Json CandidateJson(const Candidate& candidate, Detail detail) {
  Json object = {{"impl_id", ImplIdJson(candidate.impl_id)},
                 {"name", candidate.name},
                 {"device", candidate.device},
                 {"verified", candidate.verified},
                 {"evidence", std::string(NameOf(candidate.evidence))},
                 {"kernel_ns", candidate.kernel_ns},
                 {"layout_ns", candidate.layout_ns},
                 {"transfer_ns", candidate.transfer_ns},
                 {"total_ns", candidate.total_ns}};
  const bool predicted = candidate.evidence == Evidence::kPredicted;
  if (predicted) object["confidence"] = candidate.confidence;
  if (detail != Detail::kExplained) return object;
  const Provenance& from = candidate.provenance;
  for (const Neighbour& near : from.neighbours) {
    const bool failed = near.total_ns == 0;
    object["neighbours"].push_back({{"problem", near.problem},
                                    {"distance", near.distance},
                                    {"total_ns", failed ? Json(nullptr) : Json(near.total_ns)},
                                    {"over_best", failed ? Json(nullptr) : Json(near.over_best)}});
  }
  const auto measured = [&from](const Json& value) {
    return from.hosts.empty() ? Json(nullptr) : value;
  };
  object.update({{"queue_ns", candidate.queue_ns},
                 {"error_bound", candidate.error_bound},
                 {"workspace_bytes", candidate.workspace_bytes},
                 {"samples", from.samples},
                 {"spread_ns", measured(from.spread_ns)},
                 {"age_seconds",
                  measured(std::max<int64_t>(std::time(nullptr) - from.newest_unix_seconds, 0))},
                 {"observed_error", measured(from.observed_error)},
                 {"hosts", from.hosts},
                 {"contended", from.contended}});
  return object;
}

}  // namespace

void Output::Emit(const Json& object) const {
  if (!json_) return;
  WriteExactly(std::cout,
               PrintableJson(object.dump(-1, ' ', false, Json::error_handler_t::replace)) + "\n")
      .flush();
}

std::ostream& Output::text() const {
  static std::ostream nowhere(nullptr);
  return json_ ? nowhere : std::cout;
}

void Output::Done(const std::string& action, const std::string& subject,
                  const std::string& kernel) const {
  Emit({{"done", action}, {"subject", subject}, {"name", TextOrNull(kernel)}});
  text() << action << " " << kernel << (kernel.empty() ? "" : " for ") << subject << "\n";
}

Json TextOrNull(const std::string& text) { return text.empty() ? Json(nullptr) : Json(text); }

Json DTypesJson(const DTypes& dtypes) {
  Json names = Json::array();
  for (const DType dtype : dtypes) names.push_back(std::string(NameOf(dtype)));
  return names;
}

Json ImplIdJson(const ImplId& id) {
  return {{"backend", id.backend},
          {"op", id.op},
          {"dtypes", DTypesJson(id.dtypes)},
          {"kernel_source", id.kernel_source},
          {"kernel_revision_hash", FormatRevision(id.kernel_revision_hash)}};
}

Json ListJson(const RankedList& list, Detail detail) {
  Json object = {{"problem", list.problem}};
  if (!list.structure_key.empty()) object["structure_key"] = list.structure_key;
  if (!list.decision.empty()) object["decision"] = list.decision;
  object["candidates"] = Json::array();
  for (const Candidate& candidate : list.candidates)
    object["candidates"].push_back(CandidateJson(candidate, detail));
  object["rejected"] = Json::array();
  for (const Rejection& rejection : list.rejected) {
    object["rejected"].push_back({{"name", rejection.name},
                                  {"reason", rejection.reason},
                                  {"device", rejection.device},
                                  {"impl_id", ImplIdJson(rejection.impl_id)}});
  }
  return object;
}

std::string FormatAge(int64_t seconds) {
  if (seconds < 120) return absl::StrCat(std::max<int64_t>(seconds, 0), " s");
  if (seconds < 7200) return absl::StrCat(seconds / 60, " min");
  return seconds < 172'800 ? absl::StrCat(seconds / 3600, " h")
                           : absl::StrCat(seconds / 86'400, " days");
}

std::string TimeOrDash(int64_t nanoseconds) {
  return nanoseconds == 0 ? "-" : FormatNanoseconds(nanoseconds);
}

std::string EvidenceOf(const Candidate& candidate) {
  if (candidate.evidence != Evidence::kPredicted) return std::string(NameOf(candidate.evidence));
  return absl::StrFormat("predicted %.0f%%", candidate.confidence * 100);
}

absl::Status JoinErrors(const std::vector<absl::Status>& errors) {
  constexpr size_t kShown = 10;
  if (errors.empty()) return absl::OkStatus();
  std::string text;
  for (size_t i = 0; i < std::min(errors.size(), kShown); ++i)
    absl::StrAppend(&text, i > 0 ? "\n" : "", errors[i].message());
  if (errors.size() > kShown)
    absl::StrAppend(&text, "\nand ", errors.size() == kMaxWorkloadErrors ? "at least " : "",
                    errors.size() - kShown, " more bad lines");
  return Error(errors[0].code(), text);
}

}  // namespace kjudge
