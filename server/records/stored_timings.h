#pragma once

#include <span>
#include <string>

#include "judge_store/ledger.h"
#include "kernels/ranking/combine.h"

namespace kjudge {

// One problem's measurements on one class.
struct StoredTimings {
  struct Kernel {
    const CombinedTiming* timing;
    std::string name;
    const Measurement* failure;  // Null if it failed on no host.
    bool ruled_out;              // On every host. Otherwise it has a time.

    int64_t total_ns() const { return SaturatingAdd(timing->kernel_ns, timing->layout_ns); }
  };

  const std::string& device_class;
  const std::string& problem;
  // By name, and only those that have a time or a failure, and that some catalogue still has.
  std::span<const Kernel> kernels;
};

// Visits the problems of one class, or with an empty name of all, in the order of their names. It
// holds the index for one problem at a time, so it holds up no writer.
void ForEachStoredProblem(const Ledger& ledger, const std::string& device_class,
                          absl::FunctionRef<void(const StoredTimings&)> visit);

}  // namespace kjudge
