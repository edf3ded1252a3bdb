#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "judge_store/store.h"

namespace kjudge {

// Records that were meant for one append.
struct JournalEntry {
  uint64_t journal = 0;  // The key of its JournalMark.
  // The store that it is for. The identity is 0 if the daemon has never reached that.
  std::string store_name;
  uint64_t store_identity = 0;
  uint64_t token = 0;
  bool in_doubt = false;  // The store was sent an append with this token, and may have taken it.
  std::vector<Record> records;
};

// A place on the daemon's own disk for what the store cannot take yet. For one thread at a time.
class Journal {
 public:
  virtual ~Journal() = default;

  // In the order in which they were added.
  virtual absl::StatusOr<std::vector<JournalEntry>> Read() = 0;
  // Adds all or nothing, and returns once that survives a power loss. It is never UNAVAILABLE.
  virtual absl::Status Add(std::span<const JournalEntry* const> entries) = 0;
  virtual absl::Status Remove(std::span<const uint64_t> tokens) = 0;
};

}  // namespace kjudge
