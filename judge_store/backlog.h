#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "judge_store/index.h"
#include "judge_store/journal.h"

namespace kjudge {

// What a daemon has put into effect and the store lacks, oldest first. It is in the journal as far
// as that can be written. Each part goes to the store with a JournalMark, so the store itself says
// what it has taken, whenever the daemon was killed. For one thread.
class Backlog {
 public:
  // The oldest entries, as one append.
  struct Part {
    uint64_t token = 0;
    std::vector<RecordWrite> writes;
    size_t entries = 0;
    int64_t shown_at = 0;  // The index had been read this far when the last of them entered it.
  };

  // Without a journal, everything is only in memory.
  Backlog(std::shared_ptr<Journal> journal, std::string store_name);

  // Reads what an earlier run left in the journal.
  absl::Status Recover();
  // For an index that was just read afresh, up to `cursor`: adds what that store lacks.
  absl::Status ShowIn(Index& index, const Cursor& cursor);

  // Adds the records if the journal takes them. The caller shows them in the index.
  absl::Status Save(JournalEntry entry, int64_t shown_at);
  // Adds them in memory.
  void Keep(JournalEntry entry, int64_t shown_at);
  // Tries again whatever could not be done to the journal.
  void MendJournal();

  // Forgets the entries that the index's store has taken already.
  void DropTaken(const Index& index);
  // The backlog must not be empty. A part has `most` records, give or take an entry.
  Part Next(const Index& index, size_t most) const;
  void Drop(size_t entries);

  bool has_journal() const { return journal_ != nullptr; }
  bool empty() const { return entries_.empty(); }
  // These count records.
  size_t size() const { return size_; }
  size_t only_in_memory() const { return only_in_memory_; }
  size_t for_other_stores() const;

 private:
  struct Held {
    JournalEntry entry;
    bool saved = false;  // Those that are not come last.
    int64_t shown_at = 0;
  };

  void Address(JournalEntry& entry) const;
  absl::Status SaveAllAnd(const JournalEntry* newest);

  std::shared_ptr<Journal> journal_;
  std::string store_name_;
  uint64_t store_identity_ = 0;
  uint64_t id_;
  std::deque<Held> entries_;
  std::vector<JournalEntry> unclaimed_;  // From the journal, and not known to be for this store.
  std::vector<uint64_t> untrimmed_;      // Tokens that are in the store, and still in the journal.
  size_t size_ = 0;
  size_t only_in_memory_ = 0;
};

}  // namespace kjudge
