#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/dispatch/dispatcher.h"

namespace kjudge {

// How often the whole cluster has picked one kernel for one problem, and what is known of it now.
struct DispatchCount {
  DeviceClass device_class;
  std::string problem;
  std::optional<std::string> structure_key;
  // For imported demand, what would be picked; its name is empty if nothing would.
  Candidate pick;
  std::vector<Candidate> candidates;
  int64_t count = 0;
  bool imported = false;
  bool generic = true;

  bool is_miss() const { return generic && structure_key.has_value(); }
};

// Of one class, or with an empty name of all.
void ForEachDispatch(const Ledger& ledger, const Dispatcher& dispatcher,
                     const std::string& device_class,
                     absl::FunctionRef<void(const DispatchCount&)> visit);

}  // namespace kjudge
