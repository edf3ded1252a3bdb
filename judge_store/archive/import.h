#pragma once

#include <iosfwd>
#include <map>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "judge_store/archive/import_batch.h"

namespace kjudge {

struct ImportCounts {
  int64_t imported = 0;
  int64_t skipped = 0;
};

// Gathers the records of exports that the store lacks. What it has stays, and a job that it has is
// skipped whole. So is what an earlier export of the same import had.
class ExportImport {
 public:
  ExportImport(const Ledger& ledger, ImportBatch& batch) : ledger_(ledger), batch_(batch) {}

  // Reads that many bytes. After an error the batch must not be committed.
  absl::StatusOr<ImportCounts> Add(std::istream& file, int64_t bytes,
                                   absl::FunctionRef<bool()> stop);

  // Of the catalogues and declarations that were gathered.
  const std::vector<std::shared_ptr<const Catalogue>>& catalogues() const { return catalogues_; }

 private:
  bool IsNew(const Record& record, const Fact& fact);
  bool AddJob(std::vector<Change>& changes);

  const Ledger& ledger_;
  ImportBatch& batch_;
  absl::flat_hash_set<std::pair<RecordType, std::pair<uint64_t, uint64_t>>> hashed_keys_;
  std::vector<std::shared_ptr<const Catalogue>> catalogues_;
};

}  // namespace kjudge
