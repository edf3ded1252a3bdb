#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/base/status.h"

namespace kjudge {

// Scratch memory for the threads of one launch. It belongs to the launching thread, which keeps it
// for its next launch of any kernel, so its pages are touched only once.
class Workspace {
 public:
  // RESOURCE_EXHAUSTED when there is no memory. It ends this thread's previous loan.
  static absl::StatusOr<Workspace> Borrow(int threads, int64_t bytes_each);

  std::byte* Of(int part) const { return start_ + (part * bytes_each_); }

 private:
  Workspace(std::byte* start, int64_t bytes_each) : start_(start), bytes_each_(bytes_each) {}

  std::byte* start_;
  int64_t bytes_each_;
};

// Lays arrays out one after another in a thread's workspace, each on a cache line.
class WorkspaceLayout {
 public:
  // Returns the array's offset.
  int64_t Add(int64_t bytes);
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

// A row length of at least `count` elements: an odd number of cache lines, so that rows start in
// different cache sets.
int64_t SpreadPitch(int64_t count, int64_t element_bytes);

}  // namespace kjudge
