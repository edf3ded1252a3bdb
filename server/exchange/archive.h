#pragma once

#include <fstream>
#include <string>

#include "judge_store/ledger.h"

namespace kjudge {

// Copies of the store on their way out or in. They pass through files in the data directory, which
// have no name while they are in use, so that a crash leaves none behind.
class Archive {
 public:
  using Stop = absl::FunctionRef<bool()>;

  Archive(Ledger& ledger, std::string data_directory);

  // Each is of one moment, and is ready to be read from its start. Only one may be made at a time.
  absl::StatusOr<std::fstream> Export();
  absl::StatusOr<std::fstream> Backup(Stop stop);

  // A file with what `write` wrote.
  absl::StatusOr<std::fstream> Make(absl::FunctionRef<absl::Status(std::ostream&)> write) const;

  absl::StatusOr<std::fstream> NewFile() const;
  // Says why a file could not be written.
  absl::Status Flush(std::fstream& file) const;

 private:
  Ledger& ledger_;
  std::string directory_;
};

}  // namespace kjudge
