#include "judge_store/backlog.h"

#include <algorithm>
#include <iterator>

#include "kernels/base/hash.h"

namespace kjudge {

Backlog::Backlog(std::shared_ptr<Journal> journal, std::string store_name)
    : journal_(std::move(journal)), store_name_(std::move(store_name)), id_(RandomId()) {}

absl::Status Backlog::Recover() {
  if (journal_ == nullptr) return absl::OkStatus();
  KJ_ASSIGN_OR_RETURN(unclaimed_, journal_->Read());
  // An empty journal takes a new id, so that copies of one data directory do not share a mark.
  if (!unclaimed_.empty()) id_ = unclaimed_.front().journal;
  return absl::OkStatus();
}

absl::Status Backlog::ShowIn(Index& index, const Cursor& cursor) {
  store_identity_ = cursor.identity;
  // A database may get another address in a failover, or be made anew at the same one.
  const auto ours = std::ranges::stable_partition(unclaimed_, [this](const JournalEntry& entry) {
    return entry.store_name != store_name_ && entry.store_identity != store_identity_ &&
           entry.store_identity != 0;
  });
  std::vector<Held> claimed;
  for (JournalEntry& entry : ours) {
    size_ += entry.records.size();
    claimed.push_back({std::move(entry), /*saved=*/true});
  }
  unclaimed_.erase(ours.begin(), ours.end());
  entries_.insert(entries_.begin(), std::move_iterator(claimed.begin()),
                  std::move_iterator(claimed.end()));
  DropTaken(index);
  for (Held& held : entries_) {
    held.shown_at = cursor.revision;
    for (const Record& record : held.entry.records) {
      KJ_ASSIGN_OR_RETURN(Change change, Decode(record));
      index.Apply(std::move(change), 0);
    }
  }
  return absl::OkStatus();
}

void Backlog::Address(JournalEntry& entry) const {
  entry.journal = id_;
  entry.store_name = store_name_;
  entry.store_identity = store_identity_;
}

absl::Status Backlog::Save(JournalEntry entry, int64_t shown_at) {
  if (entry.records.empty()) return absl::OkStatus();
  Address(entry);
  KJ_RETURN_IF_ERROR(SaveAllAnd(&entry));
  size_ += entry.records.size();
  entries_.push_back({std::move(entry), /*saved=*/true, shown_at});
  return absl::OkStatus();
}

void Backlog::Keep(JournalEntry entry, int64_t shown_at) {
  if (entry.records.empty()) return;
  Address(entry);
  size_ += entry.records.size();
  only_in_memory_ += entry.records.size();
  entries_.push_back({std::move(entry), /*saved=*/false, shown_at});
}

absl::Status Backlog::SaveAllAnd(const JournalEntry* newest) {
  if (journal_ == nullptr) return absl::FailedPreconditionError("there is no journal");
  const auto first = std::ranges::partition_point(entries_, &Held::saved);
  std::vector<const JournalEntry*> unsaved;
  for (auto held = first; held != entries_.end(); ++held) unsaved.push_back(&held->entry);
  if (newest != nullptr) unsaved.push_back(newest);
  KJ_RETURN_IF_ERROR(journal_->Add(unsaved));
  for (auto held = first; held != entries_.end(); ++held) held->saved = true;
  only_in_memory_ = 0;
  return absl::OkStatus();
}

void Backlog::MendJournal() {
  if (!untrimmed_.empty() && journal_->Remove(untrimmed_).ok()) untrimmed_.clear();
  if (only_in_memory_ > 0) SaveAllAnd(nullptr).IgnoreError();
}

void Backlog::DropTaken(const Index& index) {
  const JournalMark* mark = index.table<JournalMark>().Find({id_});
  if (mark == nullptr) return;
  const auto last = std::ranges::find(entries_, mark->last_token,
                                      [](const Held& held) { return held.entry.token; });
  if (last != entries_.end()) Drop(last - entries_.begin() + 1);
}

Backlog::Part Backlog::Next(const Index& index, size_t most) const {
  Part part;
  JournalMark mark{id_};
  for (const auto& [entry, saved, shown_at] : entries_) {
    // One that is in doubt goes alone under its own token, so that the store knows it again.
    if (part.entries > 0 && entry.in_doubt) break;
    for (const Record& record : entry.records) part.writes.push_back({record});
    part.token = entry.token;
    part.shown_at = shown_at;
    ++part.entries;
    if (saved) mark.last_token = entry.token;
    if (entry.in_doubt || part.writes.size() >= most) break;
  }
  if (mark.last_token == 0) return part;
  // With compare-and-set, since an earlier try that was given up on may still be on its way.
  const auto& marks = index.table<JournalMark>().rows();
  const auto stored = marks.find(mark);
  part.writes.push_back({Encode({mark}), stored == marks.end() ? 0 : stored->second});
  return part;
}

void Backlog::Drop(size_t entries) {
  for (; entries > 0; --entries, entries_.pop_front()) {
    const Held& held = entries_.front();
    size_ -= held.entry.records.size();
    if (held.saved) {
      untrimmed_.push_back(held.entry.token);
    } else {
      only_in_memory_ -= held.entry.records.size();
    }
  }
}

size_t Backlog::for_other_stores() const {
  size_t records = 0;
  for (const JournalEntry& entry : unclaimed_) records += entry.records.size();
  return records;
}

}  // namespace kjudge
