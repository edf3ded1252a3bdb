#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "judge_store/archive/import.h"
#include "server/exchange/imported_classes.h"
#include "server/exchange/tunable_lines.h"

namespace kjudge {

struct ImportOrder {
  std::string path;  // Empty for a stream.
  std::string device_class;
  bool skip_bad = false;
  DecimalMark decimal = DecimalMark::kUnstated;
};

struct ImportSummary {
  ImportCounts counts;  // Of rows. The skipped ones include the bad.
  int64_t bad = 0;
  std::vector<std::string> complaints;
  std::vector<std::string> notes;
  std::set<std::string> device_classes;
  bool was_empty = false;
};

// Gathers the rows of other tools' files that the store lacks. Each file is compared with the store
// as it was before the import. After an error the batch must not be committed.
class ForeignImport {
 public:
  // `exported` are the catalogues that the same import's exports bring.
  ForeignImport(const Ledger& ledger, ImportBatch& batch, std::vector<SharedCatalogue> exported)
      : ledger_(ledger), batch_(batch), classes_(ledger, std::move(exported)), tunable_(batch) {}

  absl::StatusOr<ImportSummary> Add(absl::string_view text, const ImportOrder& order,
                                    absl::FunctionRef<bool()> stop);
  // Declares the kernels of all the files.
  absl::Status Finish();

 private:
  class OneFile;

  const Ledger& ledger_;
  ImportBatch& batch_;
  ImportedClasses classes_;
  TunableMerger tunable_;
  std::map<std::pair<std::string, std::string>, std::string> moe_hosts_;  // By class and layer.
};

}  // namespace kjudge
