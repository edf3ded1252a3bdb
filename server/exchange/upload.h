#pragma once

#include <fstream>
#include <string>
#include <vector>

#include "server/exchange/foreign_import.h"

namespace kjudge {

// The files of one import, end to end in one working copy.
struct Upload {
  struct File {
    std::string name;  // For errors. It may be empty.
    ImportOrder order;
    bool is_export = false;
    int64_t start = 0;
    int64_t bytes = 0;  // A line ending follows them.

    absl::Status Blamed(const absl::Status& status) const {
      return name.empty() || !absl::IsInvalidArgument(status) ? status : Located(status, name);
    }
  };

  std::fstream copy;
  std::vector<File> files;
};

// Stores what the store lacks of all the files, or on any error nothing. Each file has a summary.
absl::StatusOr<std::vector<ImportSummary>> ImportUpload(Upload upload, Ledger& ledger,
                                                        absl::FunctionRef<bool()> stop);

}  // namespace kjudge
