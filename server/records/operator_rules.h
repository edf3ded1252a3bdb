#pragma once

#include <string>
#include <vector>

#include "judge_store/index.h"

namespace kjudge {

// The changes that an operator's commands make. A name that no catalogue has is refused, since a
// rule with a typing error would silently do nothing.

absl::StatusOr<std::vector<Change>> PinChanges(const Index& index, const CheckedProblem& problem,
                                               const std::string& kernel, const RuleOrigin& origin);

absl::StatusOr<std::vector<Change>> BanChanges(const Index& index, const std::string& op,
                                               const std::string& kernel, const RuleOrigin& origin);

struct Lifting {
  // They erase the rule even if the index lacks it, since another daemon may just have set it.
  std::vector<Change> changes;
  bool finds_nothing = false;
};

Lifting Unpinning(const Index& index, const CheckedProblem& problem);

// Lifts the ban, and the quarantines and recorded failures of every revision with that name. The
// kernel must then pass its edge shapes again. A quarantined revision may stand for the name, which
// goes when the last catalogue that lists it does.
absl::StatusOr<Lifting> Unbanning(const Index& index, const std::string& op,
                                  const std::string& kernel);

// Erases a host's measurements and quarantines. NOT_FOUND if it has none.
absl::StatusOr<std::vector<Change>> ForgetHostChanges(const Index& index, const std::string& host);

}  // namespace kjudge
