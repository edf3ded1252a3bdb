#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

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

// What there is to gain by meeting one.
struct Need {
  int64_t calls = 1;  // Since it was last noted.
  double doubt = 1;   // The chance that the present pick is a bad one.
  int64_t kernel_ns = 1;
  bool confident = false;
};

// Demands by calls times doubt times kernel time, then by age. One with a confident pick lies
// dormant until that product would repay tuning. When the queue is full, a new demand displaces the
// least wanted. Thread-safe.
class DemandQueue {
 public:
  explicit DemandQueue(size_t capacity = 4096) : capacity_(capacity) {}

  void Note(Demand demand, const Need& need = {});
  // The most wanted on the device. It stays in the queue.
  std::optional<Demand> Peek(const std::string& device) const;
  void Remove(const Demand& demand);
  // Without the dormant ones.
  size_t size() const;

 private:
  struct Priority {
    bool dormant = false;
    double minus_stake = 0;
    int64_t arrival = 0;

    auto operator<=>(const Priority&) const = default;
  };
  struct Account {
    int64_t calls = 0;
    Priority priority;
  };
  using Queue = std::map<Priority, Demand>;

  Queue::node_type Take(Priority priority);

  size_t capacity_;
  mutable std::mutex mutex_;
  Queue by_priority_;
  absl::flat_hash_map<std::string, Account> accounts_;
  size_t wanted_ = 0;
  int64_t arrivals_ = 0;
};

}  // namespace kjudge
