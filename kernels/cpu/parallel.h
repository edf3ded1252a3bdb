#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "kernels/base/checked_math.h"

namespace kjudge {

// Calls work(part) for each of `threads` parts. The split never depends on how many threads
// OpenMP really grants, so results do not either.
template <typename Work>
void ForEachPart(int threads, const Work& work) {
  if (threads == 1) {
    work(0);
    return;
  }
#pragma omp parallel for num_threads(threads) schedule(static, 1)
  for (int part = 0; part < threads; ++part) work(part);
}

struct IndexRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// One of `parts` near-equal ranges of `count`, each starting at a multiple of `grain`.
inline IndexRange PartOf(int64_t count, int64_t grain, int64_t part, int64_t parts) {
  if (parts == 1) return {0, count};
  const int64_t grains = CeilDivide(count, grain);
  const auto start = [&](int64_t i) {
    return std::min(count, grain * ((i * (grains / parts)) + std::min(i, grains % parts)));
  };
  return {start(part), start(part + 1)};
}

// Calls work(begin, end) once on each thread.
template <typename Work>
void ParallelFor(int threads, int64_t count, int64_t grain, const Work& work) {
  ForEachPart(threads, [&](int part) {
    const IndexRange range = PartOf(count, grain, part, threads);
    if (range.begin < range.end) work(range.begin, range.end);
  });
}

// Tasks for threads whose cores may differ in speed. Each thread starts on a range of its own,
// whose data its cache may still hold, and then helps with the others.
class TaskQueue {
 public:
  TaskQueue(int64_t tasks, int threads)
      : tasks_(tasks), threads_(threads), taken_(threads > 1 ? threads * kApart : 0) {}

  // Calls work(task) for each task that thread `part` gets.
  template <typename Work>
  void Drain(int part, const Work& work) {
    if (threads_ == 1) {
      for (int64_t task = 0; task < tasks_; ++task) work(task);
      return;
    }
    for (int turn = 0; turn < threads_; ++turn) {
      const int owner = (part + turn) % threads_;
      const IndexRange range = PartOf(tasks_, 1, owner, threads_);
      // A lone task stays with its owner, which saves a word between the cores.
      if (range.size() == 1 && turn == 0) work(range.begin);
      if (range.size() <= 1) continue;
      const std::atomic_ref<int64_t> taken(taken_[owner * kApart]);
      for (int64_t i = 0; (i = taken.fetch_add(1, std::memory_order_relaxed)) < range.size();) {
        work(range.begin + i);
      }
    }
  }

 private:
  static constexpr int kApart = 16;  // Counters share no cache line.

  int64_t tasks_;
  int threads_;
  absl::InlinedVector<int64_t, 8 * kApart> taken_;
};

// Calls work(part, task) for each task, on whichever thread gets to it.
template <typename Work>
void ShareTasks(int threads, int64_t tasks, const Work& work) {
  TaskQueue queue(tasks, threads);
  ForEachPart(threads,
              [&](int part) { queue.Drain(part, [&](int64_t task) { work(part, task); }); });
}

// How many tasks to cut work into: the same number for each thread, and more than one only if each
// then has about `least` of the work.
inline int64_t TaskCount(int threads, int64_t work, int64_t least) {
  return threads == 1 ? 1 : threads * std::clamp<int64_t>(work / least / threads, 1, 16);
}

}  // namespace kjudge
