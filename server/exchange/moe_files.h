#pragma once

#include <iosfwd>
#include <string>

#include "judge_store/archive/import_batch.h"

namespace kjudge {

// A class has one config for each layer. Puts this one in place of the stored one, and erases that
// one's picks. False if they are the same.
absl::StatusOr<bool> ReplaceMoeConfig(const MoeConfig& config, const Index& index,
                                      ImportBatch& batch);

// Writes a JSON object with each config's text under its file's name. `device_class` may be empty
// if no two classes have a file of the same name.
absl::Status WriteMoeFiles(const Ledger& ledger, const std::string& device_class,
                           std::ostream& out);

}  // namespace kjudge
