#pragma once

#include <istream>

#include "judge_store/archive/import.h"
#include "kernels/base/checked_math.h"

namespace kjudge {

inline absl::StatusOr<ImportCounts> ImportExport(std::istream& file, Ledger& ledger,
                                                 absl::FunctionRef<bool()> stop) {
  ImportBatch batch;
  KJ_ASSIGN_OR_RETURN(const ImportCounts counts,
                      ExportImport(ledger, batch).Add(file, kUnbounded, stop));
  KJ_RETURN_IF_ERROR(std::move(batch).Commit(ledger));
  return counts;
}

}  // namespace kjudge
