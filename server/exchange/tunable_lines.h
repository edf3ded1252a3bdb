#pragma once

#include <iosfwd>
#include <map>
#include <string>
#include <vector>

#include "judge_store/archive/import_batch.h"
#include "server/formats/foreign_file.h"

namespace kjudge {

// Adds the TunableOp lines of one import's files to their classes'.
class TunableMerger {
 public:
  explicit TunableMerger(ImportBatch& batch) : batch_(batch) {}

  // Marks the rows that change something in `is_new`. Refuses validators that differ from the
  // class's.
  absl::Status Add(const ForeignFile& file, const std::string& device_class,
                   const std::string& host, const Index& index, std::vector<bool>& is_new);

 private:
  struct ClassLines {
    std::map<std::string, std::string> validators;
    int64_t last_position = 0;
  };

  ClassLines& LinesOf(const std::string& device_class, const Index& index);

  ImportBatch& batch_;
  std::map<std::string, ClassLines> classes_;
};

// Writes a file that PyTorch can load, with each signature's fastest result. `device_class` may be
// empty if only one has such lines.
absl::Status WriteTunableFile(const Ledger& ledger, const std::string& device_class,
                              std::ostream& out);

}  // namespace kjudge
