#pragma once

#include <optional>
#include <string>
#include <vector>

#include "judge_store/ledger.h"

namespace kjudge {

struct ListedRule {
  // The numbers are sent.
  enum class Kind : uint8_t { kPin = 1, kBan, kQuarantine };

  Kind kind;
  std::string op;
  std::string name;  // Empty for the quarantine of a revision that no catalogue has any more.
  RuleOrigin origin;
  std::string problem;           // Of a pin.
  std::optional<ImplId> kernel;  // Of a quarantine.
};

// Pins, then bans, then quarantines: of one op, or with an empty name of all.
std::vector<ListedRule> ListRules(const Ledger& ledger, const std::string& op);

inline absl::string_view OpOfKey(absl::string_view problem_key) {
  return problem_key.substr(0, problem_key.find(' '));
}

}  // namespace kjudge
