#pragma once

#include <string>
#include <vector>

#include "server/dispatch/dispatcher.h"

namespace kjudge {

// A structure for which generic kernels win.
struct Miss {
  std::string structure_key;
  std::string device_class;  // Empty for imported demand that no device can meet.
  std::string problem;       // The one that takes the most time, and its pick.
  std::string name;
  ImplId kernel;
  int64_t problems = 0;
  int64_t count = 0;
  int64_t total_ns = 0;  // Each count times its kernel's time, as that is now known.
};

// By time and then by count, most first. Of one class, or with an empty name of all.
std::vector<Miss> ListMisses(const Ledger& ledger, const Dispatcher& dispatcher,
                             const std::string& device_class);

}  // namespace kjudge
