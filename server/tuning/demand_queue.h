#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "kernels/core/requirements.h"

namespace kjudge {

// A problem that was asked for and has unmeasured candidates.
struct Demand {
  std::string device;
  std::string problem;  // A ProblemKey.
  Requirements requirements;

  // Equal for demands that have the same candidates.
  std::string Key() const;
};

// Demands by how often they were made, then by age. When it is full, a new one displaces the
// newest of the least wanted. Thread-safe.
class DemandQueue {
 public:
  explicit DemandQueue(size_t capacity = 4096) : capacity_(capacity) {}

  void Note(Demand demand);
  // The most wanted on the device. It stays in the queue.
  std::optional<Demand> Peek(const std::string& device) const;
  void Remove(const Demand& demand);
  size_t size() const;

 private:
  using Priority = std::pair<int64_t, int64_t>;  // Minus the count, then the order of arrival.

  size_t capacity_;
  mutable std::mutex mutex_;
  std::map<Priority, Demand> by_priority_;
  absl::flat_hash_map<std::string, Priority> priorities_;
  int64_t arrivals_ = 0;
};

}  // namespace kjudge
