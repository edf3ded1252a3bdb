#pragma once

#include "kernels/base/checked_math.h"
#include "kernels/cpu/simd/map_math.h"
#include "kernels/cpu/simd/tile_math.h"
#include "kernels/runtime/kernel.h"
#include "kernels/runtime/loop_nest.h"

namespace kjudge {

enum class Stores : uint8_t { kCached, kStreamed };

// Applies a function of contiguous elements to views of any strides. It goes a tile of the two
// innermost axes at a time, and first copies an input's tile to the stack if it has to.
class MapPlan {
 public:
  MapPlan(std::span<const Operand> inputs, const Operand& output, MapFunction map, int threads,
          Stores stores = Stores::kCached, MapFunction with_scalar = nullptr);

  absl::Status operator()(const KernelArguments& arguments) const;

 private:
  static constexpr size_t kMostInputs = 3;
  static constexpr int64_t kTileElements = 4096;
  static constexpr int64_t kRepeatedElements = 256;

  struct Input {
    int64_t bytes = 0;
    int64_t row_step = 0;
    int64_t column_step = 0;
    CopyTile copy = nullptr;  // Null when it is read in place.
    bool repeats = false;     // One element fills a row, so a short copy serves all of it.
  };
  using Pointers = std::array<const void*, kMostInputs>;
  struct Copies;

  void ChooseTiles();
  void MapTile(const KernelArguments& arguments, int64_t tile, Copies& copies) const;
  void MapRun(const Pointers& inputs, void* output, int64_t count) const;

  LoopNest<kMostInputs> nest_;
  absl::InlinedVector<Input, kMostInputs> inputs_;
  MapFunction map_;
  StreamBytes stream_;
  int64_t output_bytes_;
  int threads_;
  int64_t rows_;
  int64_t tile_rows_ = 1;
  int64_t tile_columns_ = 1;
  int64_t tiles_down_ = 1;
  int64_t tiles_across_ = 1;
  int64_t tiles_ = 0;
  int64_t tasks_ = 1;
  int64_t longest_run_ = kUnbounded;
  bool one_run_;  // Rows are so short that each tile is made one run.
};

}  // namespace kjudge
