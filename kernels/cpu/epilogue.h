#pragma once

#include "kernels/core/problem.h"
#include "kernels/cpu/simd/map_math.h"
#include "kernels/cpu/simd/tile_math.h"

namespace kjudge {

// What becomes of a product's sums while they are still in the cache: the bias, linear's
// activation, and the one rounding to the output's dtype.
class Epilogue {
 public:
  // A bias must be contiguous.
  Epilogue(const CheckedProblem& problem, DType compute);

  // Whether the sums may be made in the output itself.
  bool in_place() const { return in_place_; }
  bool has_bias() const { return widen_bias_ != nullptr; }
  bool does_nothing() const { return in_place_ && !has_bias() && activate_ == nullptr; }

  // The index of the first sum's bias, and how it moves on.
  struct BiasPlace {
    int64_t first;
    int64_t row_step = 0;
    int64_t column_step = 1;
  };

  struct Block {
    void* sums;  // They are changed.
    int64_t sums_pitch;
    int64_t rows;
    int64_t columns;
    BiasPlace bias;
    void* output;
    int64_t output_pitch;
  };
  void Finish(const Block& block, std::span<const void* const> inputs) const;
  // Each column of sums becomes a row of the output.
  void FinishTransposed(const Block& block, std::span<const void* const> inputs) const;
  // Adds one element of the bias to a run of sums, and rounds nothing.
  void AddInPlace(void* sums, int64_t count, int64_t index,
                  std::span<const void* const> inputs) const;

 private:
  CopyTile widen_bias_ = nullptr;
  MapFunction add_;
  MapFunction activate_ = nullptr;
  MapFunction store_;
  CopyTile transpose_;
  int64_t bias_bytes_ = 0;
  int64_t compute_bytes_;
  int64_t output_bytes_;
  bool in_place_;
};

}  // namespace kjudge
