#include "judge_store/archive/import_batch.h"

#include <malloc.h>

#include <utility>

#include "kernels/base/hash.h"

namespace kjudge {

void ImportBatch::Add(const Change& change) {
  writes_.push_back({Encode(change), change.expected_revision});
  ++size_;
}

void ImportBatch::AddAbout(const std::string& device_class, const std::string& subject,
                           const Change& change) {
  by_subject_[device_class][subject].push_back(Encode(change));
  ++size_;
}

absl::Status ImportBatch::CheckSize() const {
  constexpr size_t kMostRecords = 20'000'000;
  if (size_ <= kMostRecords) return absl::OkStatus();
  return Invalid("the import is above the limit of ", kMostRecords, " records; split it");
}

absl::Status ImportBatch::Commit(Ledger& ledger) && {
  if (size_ == 0) return absl::OkStatus();
  writes_.reserve(size_);
  for (auto& [device_class, subjects] : std::exchange(by_subject_, {})) {
    for (auto& [subject, records] : subjects) {
      for (Record& record : std::exchange(records, {})) writes_.push_back({std::move(record)});
    }
  }
  bool stored = false;
  const absl::Status status = ledger.WithStore([&](Store& store) {
    absl::Status appended = store.Append(RandomId(), std::exchange(writes_, {})).status();
    stored = appended.ok();
    malloc_trim(0);  // The index grows on this thread, which could not use what another had.
    return appended;
  });
  if (stored) {
    ledger.Write({}).IgnoreError();  // Eviction follows a write.
    return absl::OkStatus();
  }
  if (absl::IsAborted(status))
    return absl::AbortedError("nothing was imported: one of its jobs began meanwhile; try again");
  return Located(status, absl::IsUnavailable(status)
                             ? "either nothing or everything was imported, so try again"
                             : "nothing was imported");
}

}  // namespace kjudge
