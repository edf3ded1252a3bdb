#pragma once

#include "server/dispatch/placements.h"

namespace kjudge {

// The device that an external problem runs on: where its data is, if that is of this backend.
Target DeclaredTarget(const CheckedProblem& problem, std::shared_ptr<const Catalogue> catalogue);

// For a caller that declares nothing, such as the command line: the stored declaration that it
// most likely means, among those that its placements allow. NOT_FOUND says what there is.
absl::StatusOr<const StoredDeclaration*> FindDeclaration(const CheckedProblem& problem,
                                                         const Constraints& constraints,
                                                         const JobEpoch& job,
                                                         const Devices& devices,
                                                         const Index& index);

// The newest declaration of the op for each class and dtypes that the placements allow.
absl::StatusOr<std::vector<const StoredDeclaration*>> CurrentDeclarations(
    const std::string& op, std::span<const Placement> placements, const Index& index);

}  // namespace kjudge
