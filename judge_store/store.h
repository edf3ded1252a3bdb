#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "kernels/core/status.h"

namespace kjudge {

// The numbers are stored: append only.
enum class RecordType : uint8_t {
  kCatalogue = 1,
  kMeasurement,
  kEdgeCheck,
  kQuarantine,
  kBan,
  kPin,
  kDeclaration,
  kLostLease,
  kJob,
  kJobVariants,
  kJobPick,
};

struct Record {
  RecordType type = RecordType::kMeasurement;
  std::string key;
  std::optional<std::string> value;  // None for a tombstone.

  bool operator==(const Record&) const = default;
};

struct RecordWrite {
  Record record;
  // Compare-and-set: the revision that the key must have, or 0 if it must have no value.
  std::optional<int64_t> expected_revision;
};

// A reader's place in one history of one store.
struct Cursor {
  uint64_t identity = 0;
  int64_t revision = 0;
  uint64_t token = 0;  // Of the append that made `revision`.

  bool operator==(const Cursor&) const = default;
};

// A durable log of records. Each takes the next revision number, without gaps, and supersedes the
// earlier one with its type and key. One thread at a time may use it.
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
};

}  // namespace kjudge
