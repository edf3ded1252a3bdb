#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "judge_store/outage.h"
#include "judge_store/store.h"

namespace kjudge {

struct StoreFaults {
  std::atomic<bool> full = false;
  std::atomic<bool> away = false;
  std::atomic<bool> lose_next_reply = false;  // The append happens, and then the store is away.
  std::mutex gate;                            // Appends wait for it.
  std::atomic<int> records_read = 0;
};

// A real store that can be made to fail or wait.
class UnreliableStore final : public Store {
 public:
  UnreliableStore(std::unique_ptr<Store> real, StoreFaults& faults)
      : real_(std::move(real)), faults_(faults) {}

  absl::StatusOr<int64_t> Append(uint64_t token, std::span<const RecordWrite> writes) override {
    const std::lock_guard passing(faults_.gate);
    if (faults_.away) return Away();
    if (faults_.full) return absl::ResourceExhaustedError("the disk is full");
    absl::StatusOr<int64_t> revision = real_->Append(token, writes);
    if (!faults_.lose_next_reply.exchange(false)) return revision;
    faults_.away = true;
    return Away();
  }
  absl::StatusOr<Cursor> Snapshot(Visitor visit) override {
    if (faults_.away) return Away();
    return real_->Snapshot(Counting{faults_, visit});
  }
  absl::StatusOr<Cursor> ReadSince(const Cursor& cursor, Visitor visit) override {
    if (faults_.away) return Away();
    return real_->ReadSince(cursor, Counting{faults_, visit});
  }
  absl::StatusOr<LeaseGrant> AcquireLease(const std::string& key,
                                          std::chrono::milliseconds term) override {
    return real_->AcquireLease(key, term);
  }
  absl::Status RenewLease(const std::string& key, uint64_t fence, std::chrono::milliseconds term,
                          const std::string& note) override {
    return real_->RenewLease(key, fence, term, note);
  }
  absl::Status ReleaseLease(const std::string& key, uint64_t fence) override {
    return real_->ReleaseLease(key, fence);
  }

 private:
  struct Counting {
    absl::Status operator()(const Record& record, int64_t revision) const {
      ++faults.records_read;
      return visit(record, revision);
    }
    StoreFaults& faults;
    Visitor visit;
  };

  static absl::Status Away() { return StoreOutageError("it is cut off"); }

  std::unique_ptr<Store> real_;
  StoreFaults& faults_;
};

}  // namespace kjudge
