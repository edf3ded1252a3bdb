#include "judge_store/archive/import.h"

#include <algorithm>
#include <ctime>
#include <istream>

#include "judge_store/archive/export_file.h"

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
  bool operator()(const Quarantine& fact) const {
    const KernelStanding* standing = index.standings().Of(fact.kernel);
    return standing != nullptr && standing->quarantines.contains(fact.host);
  }
  bool operator()(const Ban& fact) const { return index.standings().IsBanned(fact.op, fact.name); }
  bool operator()(const Pin& fact) const { return index.standings().pins.contains(fact.problem); }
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

const std::string* JobNameOf(const Fact& fact) {
  if (const auto* job = std::get_if<Job>(&fact)) return &job->name;
  if (const auto* variants = std::get_if<JobVariants>(&fact)) return &variants->job;
  if (const auto* pick = std::get_if<JobPick>(&fact)) return &pick->job;
  return nullptr;
}

class Importer {
 public:
  explicit Importer(Ledger& ledger) : ledger_(ledger) {}

  absl::Status Add(Change change) {
    if (std::visit(IsStored{ledger_.Read().index}, change.fact)) {
      ++counts_.skipped;
    } else if (const std::string* job = JobNameOf(change.fact)) {
      jobs_[*job].push_back(std::move(change));
    } else {
      part_.push_back(std::move(change));
    }
    return part_.size() < kChangesPerPart ? absl::OkStatus() : WritePart();
  }

  absl::StatusOr<ImportCounts> Finish() {
    KJ_RETURN_IF_ERROR(WritePart());
    for (auto& [name, changes] : jobs_) KJ_RETURN_IF_ERROR(WriteJob(std::move(changes)));
    return counts_;
  }

 private:
  absl::Status WritePart() {
    counts_.imported += std::ssize(part_);
    return ledger_.Write(std::exchange(part_, {}));
  }

  // At once, and only if no rank has opened it meanwhile.
  absl::Status WriteJob(std::vector<Change> changes) {
    const auto count = std::ssize(changes);
    bool has_job = false;
    for (Change& change : changes) {
      if (auto* job = std::get_if<Job>(&change.fact)) {
        job->used_unix_seconds = std::time(nullptr);  // Or an old one would expire at once.
        change.expected_revision = 0;
        has_job = true;
      }
    }
    absl::Status status = has_job ? ledger_.Write(std::move(changes)) : absl::AbortedError("");
    (status.ok() ? counts_.imported : counts_.skipped) += count;
    return absl::IsAborted(status) ? absl::OkStatus() : status;
  }

  Ledger& ledger_;
  std::vector<Change> part_;
  std::map<std::string, std::vector<Change>> jobs_;
  ImportCounts counts_;
};

}  // namespace

absl::StatusOr<ImportCounts> ImportExport(std::istream& file, Ledger& ledger,
                                          absl::FunctionRef<bool()> stop) {
  const auto check_stop = [stop] {
    return stop() ? absl::CancelledError("the import was stopped") : absl::OkStatus();
  };
  KJ_RETURN_IF_ERROR(ReadExport(file, [&](const Record&, const Change&) { return check_stop(); }));
  // So that nothing is taken for missing only because the index is behind.
  KJ_RETURN_IF_ERROR(ledger.Write({}));
  file.clear();
  file.seekg(0);
  Importer importer(ledger);
  KJ_RETURN_IF_ERROR(ReadExport(file, [&](const Record&, Change change) -> absl::Status {
    KJ_RETURN_IF_ERROR(check_stop());
    return importer.Add(std::move(change));
  }));
  return importer.Finish();
}

}  // namespace kjudge
