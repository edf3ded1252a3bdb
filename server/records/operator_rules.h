#pragma once

#include <string>
#include <vector>

#include "judge_store/index.h"

namespace kjudge {

// The changes that an operator's commands make. A name that no catalogue has is refused, since a
// rule with a typing error would silently do nothing.

// An empty `kernel` removes the pin.
absl::StatusOr<std::vector<Change>> PinChanges(const Index& index, const CheckedProblem& problem,
                                               const std::string& kernel);

absl::StatusOr<std::vector<Change>> BanChanges(const Index& index, const std::string& op,
                                               const std::string& kernel);

// Lifts the ban, and the quarantines and recorded failures of every revision with that name. The
// kernel must then pass its edge shapes again.
absl::StatusOr<std::vector<Change>> UnbanChanges(const Index& index, const std::string& op,
                                                 const std::string& kernel);

// Erases a host's measurements and quarantines. NOT_FOUND if it has none.
absl::StatusOr<std::vector<Change>> ForgetHostChanges(const Index& index, const std::string& host);

}  // namespace kjudge
