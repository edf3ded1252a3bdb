#pragma once

#include <poll.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "kernels/base/status.h"

namespace kjudge {

// The version of the tables and of the records' encoding, in either database and in exports.
inline constexpr int kStoreFormat = 4;
inline constexpr int kOldestStoreFormat = 3;
// For how many revisions tombstones and append tokens are kept.
inline constexpr int64_t kHistoryRevisions = 100'000;

// A number that facts.h declares. The log only tells one from another.
enum class RecordType : uint8_t;

struct Record {
  RecordType type{};
  std::string key;
  std::optional<std::string> value;  // None for a tombstone.

  bool operator==(const Record&) const = default;
};

struct RecordWrite {
  Record record;
  // Compare-and-set: the revision that the key must have before the append, or 0 for no value.
  std::optional<int64_t> expected_revision;
};

// A reader's place in one history of one store.
struct Cursor {
  uint64_t identity = 0;
  int64_t revision = 0;
  uint64_t token = 0;  // Of the append that made `revision`.

  bool operator==(const Cursor&) const = default;
};

struct LeaseGrant {
  uint64_t fence = 0;  // Above those of earlier holders; 0 while another holds the lease.
  std::optional<std::string> lapsed_note;  // Of a holder whose term ran out.
};

inline absl::Status LostPlaceError() {
  return absl::OutOfRangeError("the store does not continue from this reader's place");
}

// `subject` starts the message, as in "the database".
inline absl::Status CheckFormat(absl::string_view subject, int64_t found, int64_t newest) {
  if (found >= kOldestStoreFormat && found <= newest) return absl::OkStatus();
  const bool newer = found > newest;
  return Error(absl::StatusCode::kFailedPrecondition, subject, " has format version ", found,
               newer ? ", from a newer kjudge; this one reads up to version "
                     : ", which was never released; this kjudge reads from version ",
               newer ? newest : kOldestStoreFormat,
               ". It was left untouched: ", newer ? "upgrade kjudge" : "start afresh without it");
}

// A durable log of records. Each takes the next revision number, without gaps, and supersedes the
// earlier one with its type and key. One thread at a time may use it. Any call is UNAVAILABLE
// while the database is away, and an append may then have happened or not.
class Store {
 public:
  using Visitor = absl::FunctionRef<absl::Status(const Record&, int64_t revision)>;

  virtual ~Store() = default;

  // Writes all or nothing, and returns the last revision once that survives a power loss.
  // Repeating a recent `token` writes nothing and returns the first answer.
  // ABORTED when an expected revision differs; RESOURCE_EXHAUSTED when the disk is full.
  virtual absl::StatusOr<int64_t> Append(uint64_t token, std::span<const RecordWrite> writes) = 0;

  // Visits every live record in revision order.
  virtual absl::StatusOr<Cursor> Snapshot(Visitor visit) = 0;

  // Visits what changed after `cursor`, tombstones too. OUT_OF_RANGE when the store no longer
  // continues from there (it was replaced or restored, or the reader is too far behind), and the
  // reader must take a snapshot.
  virtual absl::StatusOr<Cursor> ReadSince(const Cursor& cursor, Visitor visit) = 0;

  // Visits the live records of a copy on this machine, which works while the database is away and
  // may then be behind. After an error, the reader must start afresh with a snapshot.
  virtual absl::StatusOr<Cursor> Recall(Visitor /*visit*/) {
    return absl::NotFoundError("there is no copy of the store");
  }

  // Returns when another writer may have appended, the descriptor `wake` is readable, or the time
  // is up. It may miss an append, so a reader polls as well.
  virtual void AwaitNews(int wake, std::chrono::milliseconds timeout) {
    pollfd wanted{wake, POLLIN};
    poll(&wanted, 1, static_cast<int>(timeout.count()));
  }

  // Leases are outside the log. Their terms go by the database's clock, and one that has run out
  // stays its holder's until another acquires it.
  virtual absl::StatusOr<LeaseGrant> AcquireLease(const std::string& key,
                                                  std::chrono::milliseconds term) = 0;
  // ABORTED if the fence is not the holder's.
  virtual absl::Status RenewLease(const std::string& key, uint64_t fence,
                                  std::chrono::milliseconds term, const std::string& note) = 0;
  // Does nothing if the fence is not the holder's.
  virtual absl::Status ReleaseLease(const std::string& key, uint64_t fence) = 0;
};

}  // namespace kjudge
