#pragma once

#include "kernels/cpu/simd/storage.h"

namespace kjudge {

// Attention takes its keys a block at a time. Each query keeps its largest score so far, and the
// total of its weights, which are exponentials relative to that score. When the largest rises, the
// total and the weighted values so far are scaled down to match.
struct ScoreBlock {
  void* scores;  // They become weights.
  int64_t queries;
  int64_t keys;
  double scale;
  void* largest;
  void* total;
  void* values;
  int64_t value_depth;
  // How many of these keys each query sees. For a panel, null means all.
  const int64_t* visible;
  const void* added;  // From a mask, laid out as the scores are. Null if there is none.
};

struct AttentionMath {
  // For the queries of one of GemmMath's panels, side by side in every array.
  void (*weigh_panel)(const ScoreBlock& block);
  // For one query.
  void (*weigh_row)(const ScoreBlock& block);
  // Takes in what another thread found for the same query among other keys.
  void (*merge_row)(const ScoreBlock& block, const ScoreBlock& other);
  // Divides by the totals. A query that attended to nothing keeps its zeros, as in PyTorch.
  void (*finish_panel)(const ScoreBlock& block);
  void (*finish_row)(const ScoreBlock& block);
  // Sets `count` queries' largest scores and totals for the first block.
  void (*begin)(const ScoreBlock& block, int64_t count);
  // What a mask of flags adds to the scores: 0 where one is set, and otherwise minus infinity.
  void (*bias_of_flags)(const void* flags, void* added, int64_t count);
  bool (*are_finite)(const void* values, int64_t count);
};

AttentionMath AttentionMathOf(DType compute);

}  // namespace kjudge
