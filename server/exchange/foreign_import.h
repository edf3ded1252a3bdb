#pragma once

#include <set>
#include <string>
#include <vector>

#include "judge_store/archive/import.h"

namespace kjudge {

struct ImportOrder {
  std::string path;  // Empty for a stream.
  std::string device_class;
  bool skip_bad = false;
};

struct ImportSummary {
  ImportCounts counts;  // Of rows. The skipped ones include the bad.
  int64_t bad = 0;
  std::vector<std::string> complaints;
  std::set<std::string> device_classes;
};

// Stores the rows of another tool's file that the store lacks. The whole file is checked first, so
// a bad one changes nothing. An import that fails later, or that `stop` ends, can be repeated.
absl::StatusOr<ImportSummary> ImportForeignFile(absl::string_view text, const ImportOrder& order,
                                                Ledger& ledger, absl::FunctionRef<bool()> stop);

}  // namespace kjudge
