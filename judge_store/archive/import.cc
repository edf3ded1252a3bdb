#include "judge_store/archive/import.h"

#include <algorithm>
#include <ctime>
#include <istream>

#include "judge_store/archive/export_file.h"
#include "kernels/base/hash.h"

namespace kjudge {
namespace {

// Whether the index has a fact with this one's key.
struct IsStored {
  const Index& index;

  bool operator()(const StoredCatalogue& fact) const {
    return index.FindCatalogue(fact.device_class, fact.id) != nullptr;
  }
  bool operator()(const KeyedMeasurement& fact) const {
    return index.Find(fact.device_class, fact.problem, fact.kernel, fact.value.host) != nullptr;
  }
  bool operator()(const EdgeCheck& fact) const {
    const KernelStanding* standing = index.standings().Of(fact.kernel);
    return standing != nullptr && (standing->checked_classes.contains(fact.device_class) ||
                                   standing->outdated_classes.contains(fact.device_class));
  }
  bool operator()(const Acquittal& fact) const {
    const KernelStanding* standing = index.standings().Of(fact.kernel);
    return standing != nullptr && standing->acquitting_hosts.contains(fact.host);
  }
  bool operator()(const StoredDeclaration& fact) const {
    return std::ranges::count(index.sharing().DeclarationsOf(fact.declaration.op), fact.id,
                              &StoredDeclaration::id) > 0;
  }
  bool operator()(const LostLease& fact) const {
    return index.sharing().lost_leases().contains(fact);
  }
  template <TableFact Kind>
  bool operator()(const Kind& fact) const {
    return index.table<Kind>().Find(fact) != nullptr;
  }
  bool operator()(const Job& fact) const { return index.sharing().FindJob(fact.name) != nullptr; }
  bool operator()(const JobVariants& fact) const { return (*this)(Job{fact.job}); }
  bool operator()(const JobPick& fact) const { return (*this)(Job{fact.job}); }
};

// Null for a record that is no part of a job.
const std::string* JobNameOf(const Fact& fact) {
  const auto name = []<typename Kind>(const Kind& record) -> const std::string* {
    if constexpr (std::is_same_v<Kind, Job>) {
      return &record.name;
    } else if constexpr (requires { record.job; }) {
      return &record.job;
    } else {
      return nullptr;
    }
  };
  return std::visit(name, fact);
}

}  // namespace

bool ExportImport::IsNew(const Record& record, const Fact& fact) {
  return !std::visit(IsStored{ledger_.Read().index}, fact) &&
         hashed_keys_.emplace(record.type, StableHash128(record.key)).second;
}

// A job's parts go in only with the job itself, and only if no rank has opened it meanwhile.
bool ExportImport::AddJob(std::vector<Change>& changes) {
  bool has_job = false;
  for (Change& change : changes) {
    if (auto* job = std::get_if<Job>(&change.fact)) {
      job->used_unix_seconds = std::time(nullptr);  // Or an old one would expire at once.
      change.expected_revision = 0;
      has_job = true;
    }
  }
  if (!has_job) return false;
  for (const Change& change : changes) batch_.Add(change);
  return true;
}

absl::StatusOr<ImportCounts> ExportImport::Add(std::istream& file, int64_t bytes,
                                               absl::FunctionRef<bool()> stop) {
  ImportCounts counts;
  std::map<std::string, std::vector<Change>> jobs;
  const auto take = [&](const Record& record, Change change) {
    if (stop()) return absl::CancelledError("the import was stopped");
    if (!IsNew(record, change.fact)) {
      ++counts.skipped;
    } else if (const std::string* job = JobNameOf(change.fact)) {
      std::vector<Change>& parts = jobs[*job];
      parts.push_back(std::move(change));
    } else {
      if (const auto* stored = std::get_if<StoredCatalogue>(&change.fact))
        catalogues_.push_back(stored->catalogue);
      if (const auto* stored = std::get_if<StoredDeclaration>(&change.fact))
        catalogues_.push_back(stored->catalogue);
      batch_.Add(change);
      ++counts.imported;
    }
    return batch_.CheckSize();
  };
  KJ_RETURN_IF_ERROR(ReadExport(file, take, bytes));
  for (auto& [name, changes] : jobs)
    (AddJob(changes) ? counts.imported : counts.skipped) += std::ssize(changes);
  return counts;
}

}  // namespace kjudge
