#pragma once

#include <nlohmann/json.hpp>
#include <ostream>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "kernels/core/ranked_list.h"

namespace kjudge {

using Json = nlohmann::ordered_json;

// Standard output. A command may write its result in both forms: only the one asked for is shown.
class Output {
 public:
  explicit Output(bool json) : json_(json) {}

  bool json() const { return json_; }
  // One object a line.
  void Emit(const Json& object) const;
  std::ostream& text() const;
  // An operator's command took effect: "pinned", its subject, and the kernel if there is one.
  void Done(const std::string& action, const std::string& subject,
            const std::string& kernel = "") const;

 private:
  bool json_;
};

Json TextOrNull(const std::string& text);
Json DTypesJson(const DTypes& dtypes);
Json ImplIdJson(const ImplId& id);
Json ListJson(const RankedList& list, Detail detail);

std::string FormatAge(int64_t seconds);
std::string TimeOrDash(int64_t nanoseconds);
std::string EvidenceOf(const Candidate& candidate);

// The first few errors in a file's lines as one, or OK if there are none.
absl::Status JoinErrors(const std::vector<absl::Status>& errors);

}  // namespace kjudge
