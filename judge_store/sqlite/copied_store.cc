#include "judge_store/sqlite/copied_store.h"

#include <algorithm>
#include <chrono>

#include "judge_store/sqlite/copy_file.h"

namespace kjudge {
namespace {

class CopiedStore final : public Store {
 public:
  CopiedStore(std::unique_ptr<Store> shared, CopyOptions options)
      : shared_(std::move(shared)), options_(std::move(options)) {
    absl::StatusOr<std::unique_ptr<CopyFile>> found =
        CopyFile::Open(options_.path, options_.store_name);
    if (found.ok()) {
      copy_ = *std::move(found);
    } else if (!absl::IsNotFound(found.status())) {
      options_.on_failure(found.status());
    }
  }

  absl::StatusOr<Cursor> Recall(Visitor visit) override {
    // First, so that the copy of a history which the store has left is not read in vain.
    if (copy_ != nullptr) Follow(nullptr).IgnoreError();
    if (copy_ == nullptr) return Store::Recall(visit);
    if (absl::Status visited = copy_->Visit(visit); !visited.ok()) {
      options_.on_failure(visited);
      Discard();
      return visited;
    }
    return copy_->place();
  }

  absl::StatusOr<Cursor> Snapshot(Visitor visit) override {
    return copy_ == nullptr && MayTryAgain() ? Rebuild(&visit) : shared_->Snapshot(visit);
  }

  absl::StatusOr<Cursor> ReadSince(const Cursor& cursor, Visitor visit) override {
    if (copy_ != nullptr && copy_->place() == cursor) return Follow(&visit);
    absl::StatusOr<Cursor> next = shared_->ReadSince(cursor, visit);
    if (next.ok() && MayTryAgain())
      (copy_ == nullptr ? Rebuild(nullptr) : Follow(nullptr)).IgnoreError();
    return next;
  }

  absl::StatusOr<int64_t> Append(uint64_t token, std::span<const RecordWrite> writes) override {
    return shared_->Append(token, writes);
  }
  void AwaitNews(int wake, std::chrono::milliseconds timeout) override {
    shared_->AwaitNews(wake, timeout);
  }
  absl::StatusOr<LeaseGrant> AcquireLease(const std::string& key,
                                          std::chrono::milliseconds term) override {
    return shared_->AcquireLease(key, term);
  }
  absl::Status RenewLease(const std::string& key, uint64_t fence, std::chrono::milliseconds term,
                          const std::string& note) override {
    return shared_->RenewLease(key, fence, term, note);
  }
  absl::Status ReleaseLease(const std::string& key, uint64_t fence) override {
    return shared_->ReleaseLease(key, fence);
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Read = absl::FunctionRef<absl::StatusOr<Cursor>(Visitor)>;

  static constexpr std::chrono::seconds kFirstPause{1};
  static constexpr std::chrono::seconds kLongestPause{1800};

  // In these three, `reader` is null when the read is for the copy alone.
  absl::StatusOr<Cursor> Follow(const Visitor* reader) {
    const Cursor from = copy_->place();
    absl::StatusOr<Cursor> next =
        Copy([&](Visitor visit) { return shared_->ReadSince(from, visit); }, reader);
    if (absl::IsOutOfRange(next.status())) Discard();
    return next;
  }

  absl::StatusOr<Cursor> Rebuild(const Visitor* reader) {
    absl::StatusOr<std::unique_ptr<CopyFile>> fresh =
        CopyFile::Create(options_.path, options_.store_name);
    if (!fresh.ok()) {
      Fail(fresh.status());
      return reader == nullptr ? fresh.status() : shared_->Snapshot(*reader);
    }
    copy_ = *std::move(fresh);
    absl::StatusOr<Cursor> head =
        Copy([this](Visitor visit) { return shared_->Snapshot(visit); }, reader);
    if (copy_ != nullptr && copy_->place() == Cursor{}) Discard();
    return head;
  }

  absl::StatusOr<Cursor> Copy(Read read, const Visitor* reader) {
    absl::Status written;
    absl::StatusOr<Cursor> next = read([&](const Record& record, int64_t revision) {
      if (written.ok()) written = copy_->Put(record, revision);
      return reader == nullptr ? written : (*reader)(record, revision);
    });
    if (next.ok() && written.ok()) written = copy_->Commit(*next);
    copy_->RollBack();
    if (!written.ok()) {
      Fail(written);
    } else if (next.ok()) {
      pause_ = kFirstPause;
    }
    return next;
  }

  void Fail(const absl::Status& why) {
    options_.on_failure(why);
    // On a full disk it is only behind, which is better in an outage than having none.
    if (!absl::IsResourceExhausted(why)) Discard();
    next_try_ = Clock::now() + pause_;
    pause_ = std::min(pause_ * 2, kLongestPause);
  }

  void Discard() {
    copy_.reset();
    CopyFile::Remove(options_.path);
  }

  bool MayTryAgain() const { return Clock::now() >= next_try_; }

  std::unique_ptr<Store> shared_;
  CopyOptions options_;
  std::unique_ptr<CopyFile> copy_;  // Null while there is none.
  Clock::time_point next_try_;
  std::chrono::seconds pause_ = kFirstPause;
};

}  // namespace

std::unique_ptr<Store> WithLocalCopy(std::unique_ptr<Store> shared, CopyOptions options) {
  return std::make_unique<CopiedStore>(std::move(shared), std::move(options));
}

}  // namespace kjudge
