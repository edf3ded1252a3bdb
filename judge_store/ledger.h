#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>
#include <vector>

#include "judge_store/backlog.h"
#include "judge_store/index.h"
#include "kernels/base/file_descriptor.h"

namespace kjudge {

// What one step of the index may have changed the ranking of.
struct IndexUpdate {
  uint64_t generation = 0;
  bool everything = false;
  bool reloaded = false;  // The store was not the one being followed, and was read afresh.
  std::vector<std::string> problems;
  std::vector<std::string> measured_ops;  // Their predictions may have changed.
};

// A store, and the index that follows its log. One thread does all of the store's I/O and commits
// waiting writes together, so that readers never wait for the disk. Thread-safe.
class Ledger {
 public:
  struct Options {
    int64_t max_measurements = 5'000'000;
    size_t max_unstored = 200'000;
    std::chrono::milliseconds poll_period{1000};
    std::function<std::unique_ptr<IndexFollower>()> make_follower = [] { return nullptr; };
    // Both are called on the ledger's thread, and must not wait for a write.
    std::function<void(const IndexUpdate&)> on_update = [](const IndexUpdate&) {};
    std::function<void(const absl::Status&)> on_new_health = [](const absl::Status&) {};
    std::shared_ptr<Journal> journal;  // For a store that can be away.
    std::string store_name;            // Tells the journal's records from those for other stores.
  };

  // Holds off updates while it lives, so keep it briefly and never wait for a write under it.
  struct View {
    std::shared_lock<std::shared_mutex> lock;
    const Index& index;
    uint64_t generation;  // Rises with every update, for the life of this ledger.
  };

  struct Progress {
    size_t waiting = 0;           // Records queued for the store.
    size_t unstored = 0;          // Records held until it can take them.
    size_t only_in_memory = 0;    // Those of them that are on no disk.
    size_t for_other_stores = 0;  // Records that stay in the journal.
    // Since the index was last known to have everything that the store has.
    std::chrono::nanoseconds lag{0};
  };

  using Done = std::function<void(absl::Status)>;

  // While the store is UNAVAILABLE, the index starts with its local copy and the journal.
  static absl::StatusOr<std::unique_ptr<Ledger>> Open(std::unique_ptr<Store> store,
                                                      Options options);
  // Finishes the writes that are waiting.
  ~Ledger();

  View Read() const;

  // Calls `done` once the changes are durable and in the index, or have failed. A contended
  // timing does not replace a clean one. After ABORTED, the index has the write that came first.
  void WriteAsync(std::vector<Change> changes, Done done);
  absl::Status Write(std::vector<Change> changes);

  // For facts that must hold even while the store cannot take them, such as a quarantine: they
  // enter the index all the same, and are stored once it can. OK means that they are on a disk, in
  // the store or the journal. After an error they are at best in memory.
  absl::Status WriteOrHold(std::vector<Change> changes);
  // The same, but only when the store is away and the journal takes them. An error changes nothing.
  absl::Status WriteOrHoldInOutage(std::vector<Change> changes);

  // Runs `work` on the ledger's thread, and returns once the index has then caught up.
  absl::Status WithStore(absl::FunctionRef<absl::Status(Store&)> work);

  // The error of the last write or the last read, or OK.
  absl::Status health() const;
  Progress progress() const;

 private:
  enum class Holding : uint8_t { kNever, kInOutage, kAlways };
  struct Request {
    std::vector<Change> changes;
    Holding holding = Holding::kNever;
    std::function<absl::Status(Store&)> work;  // In place of changes.
    Done done;
    absl::Status status;
  };
  // Requests that are appended together.
  struct Batch {
    std::vector<Request*> requests;
    uint64_t token = 0;
    bool sent = false;
  };
  using RevisedChanges = std::vector<std::pair<Change, int64_t>>;

  Ledger(std::unique_ptr<Store> store, Options options);

  void Enqueue(Request request);
  absl::Status EnqueueAndWait(Request request);
  void Serve();
  void Commit(std::vector<Request>& requests);
  absl::Status SendBacklog();
  void Append(Batch& batch, const absl::Status& backlog_sent);
  bool MayHold(Request& request) const;
  void Hold(Batch batch);
  JournalEntry EntryFor(const Batch& batch) const;
  void Evict();
  absl::Status CatchUp();
  absl::Status Reload(absl::StatusOr<Cursor> (Store::*read)(Store::Visitor));
  absl::Status Adopt(std::unique_ptr<Index> index, const Cursor& cursor);
  void Apply(RevisedChanges changes);
  void Report(const absl::Status& read_status);

  // Only the ledger's thread uses these.
  std::unique_ptr<Store> store_;
  Options options_;
  Cursor cursor_;
  absl::Status write_status_;
  Backlog backlog_;

  mutable std::shared_mutex index_mutex_;
  std::unique_ptr<Index> index_;
  uint64_t generation_ = 0;

  mutable std::mutex mutex_;
  FileDescriptor wake_;  // An eventfd.
  std::vector<Request> waiting_;
  size_t waiting_changes_ = 0;
  absl::Status health_;
  Progress held_;  // Only its counts of the backlog are set.
  std::chrono::steady_clock::time_point caught_up_ = std::chrono::steady_clock::now();
  bool stopping_ = false;
  std::thread thread_;
};

// A write holds the log's lock against every other daemon, so a large one is made in parts.
inline constexpr size_t kChangesPerPart = 5000;
std::vector<std::vector<Change>> InParts(std::vector<Change> changes);

}  // namespace kjudge
