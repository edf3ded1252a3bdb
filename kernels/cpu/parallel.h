#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/core/checked_math.h"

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
};

// One of `parts` near-equal ranges of `count`, each starting at a multiple of `grain`.
inline IndexRange PartOf(int64_t count, int64_t grain, int part, int parts) {
  if (parts == 1) return {0, count};
  const int64_t share = RoundUp(CeilDivide(count, parts), grain);
  return {std::min(count, share * part), std::min(count, share * (part + 1))};
}

// Calls work(begin, end) once on each thread.
template <typename Work>
void ParallelFor(int threads, int64_t count, int64_t grain, const Work& work) {
  ForEachPart(threads, [&](int part) {
    const IndexRange range = PartOf(count, grain, part, threads);
    if (range.begin < range.end) work(range.begin, range.end);
  });
}

}  // namespace kjudge
