#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>
#include <vector>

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
  };

  // Holds off updates while it lives, so keep it briefly and never wait for a write under it.
  struct View {
    std::shared_lock<std::shared_mutex> lock;
    const Index& index;
    uint64_t generation;  // Rises with every update, for the life of this ledger.
  };

  struct Progress {
    size_t waiting = 0;   // Records queued for the store.
    size_t unstored = 0;  // Records held in memory until it can take them.
    // Since the index was last known to have everything that the store has.
    std::chrono::nanoseconds lag{0};
  };

  using Done = std::function<void(absl::Status)>;

  // While the store is UNAVAILABLE, the index starts empty.
  static absl::StatusOr<std::unique_ptr<Ledger>> Open(std::unique_ptr<Store> store,
                                                      Options options);
  // Finishes the writes that are waiting.
  ~Ledger();

  View Read() const;

  // Calls `done` once the changes are durable and in the index, or have failed. A contended
  // timing does not replace a clean one. After ABORTED, the index has the write that came first.
  void WriteAsync(std::vector<Change> changes, Done done);
  absl::Status Write(std::vector<Change> changes);

  // For facts that must hold even while the store cannot take them, such as a quarantine on a
  // full disk: on an error they enter the index all the same, and are stored once it can.
  absl::Status WriteOrHold(std::vector<Change> changes);
  // The same, but only when the store is away. So UNAVAILABLE means that they are held.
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
  using RevisedChanges = std::vector<std::pair<Change, int64_t>>;

  Ledger(std::unique_ptr<Store> store, Options options);

  void Enqueue(Request request);
  absl::Status EnqueueAndWait(Request request);
  void Serve();
  void Commit(std::vector<Request>& requests);
  void Append(const std::vector<Request*>& requests);
  absl::Status Hold(const Request& request);
  void Evict();
  absl::Status CatchUp();
  absl::Status Reload();
  void Apply(RevisedChanges changes);
  void Report(const absl::Status& read_status);

  // Only the ledger's thread uses these.
  std::unique_ptr<Store> store_;
  Options options_;
  Cursor cursor_;
  absl::Status write_status_;
  std::map<std::pair<RecordType, std::string>, Change> held_;

  mutable std::shared_mutex index_mutex_;
  std::unique_ptr<Index> index_;
  uint64_t generation_ = 0;

  mutable std::mutex mutex_;
  FileDescriptor wake_;  // An eventfd.
  std::vector<Request> waiting_;
  size_t waiting_changes_ = 0;
  absl::Status health_;
  size_t unstored_ = 0;
  std::chrono::steady_clock::time_point caught_up_ = std::chrono::steady_clock::now();
  bool stopping_ = false;
  std::thread thread_;
};

// A write holds the log's lock against every other daemon, so a large one is made in parts.
inline constexpr size_t kChangesPerPart = 5000;
std::vector<std::vector<Change>> InParts(std::vector<Change> changes);

}  // namespace kjudge
