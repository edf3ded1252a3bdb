#pragma once

#include "absl/functional/function_ref.h"
#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/simd/gemm_math.h"
#include "kernels/cpu/simd/pair_math.h"
#include "kernels/cpu/simd/tile_math.h"
#include "kernels/cpu/workspace.h"
#include "kernels/runtime/kernel.h"

namespace kjudge {

// The block of the right factor that stays in the second-level cache, at four bytes an element.
struct GemmTiling {
  int64_t depth;
  int64_t columns;
  bool pairs = false;  // It multiplies with PairedGemmMath.
};

// How a matrix of sums becomes the output.
enum class SumsOrder : uint8_t {
  kBiasByColumn,
  kBiasByRow,
  kTransposed,  // With the bias by row. A group's matrices lie side by side.
};

// Packs a block of a right factor that is in memory, as a tiling wants it.
class RightPacker {
 public:
  RightPacker(DType from, DType compute, const GemmTiling& tiling);
  void operator()(const Tile& block, void* panels) const;

 private:
  PackPanels pack_;
  PairMath pairs_{};
};

// A batch of products into contiguous outputs. The right factor is widened and packed a block at a
// time, by a function of the caller's. The left is read in place if it can be.
class PackedGemm {
 public:
  struct Shape {
    int64_t batch;
    Tile left;  // Without its address.
    int64_t columns;
    SumsOrder order = SumsOrder::kBiasByColumn;
    int64_t group = 1;  // So many matrices in a row each have a bias of their own.
  };

  // The place of a block in one matrix of the right factor.
  struct RightBlock {
    int64_t matrix;
    int64_t top;
    int64_t left;
    int64_t rows;
    int64_t columns;
  };

  struct Factors {
    absl::FunctionRef<const void*(int64_t matrix)> left;
    absl::FunctionRef<void(const RightBlock& block, void* panels)> pack_right;
  };

  PackedGemm(const Shape& shape, DType left, DType compute, const Epilogue& epilogue, DType output,
             GemmTiling tiling, int threads);

  absl::Status Run(const Factors& factors, const KernelArguments& arguments) const;

  static constexpr int64_t kMostColumns = 512;
  // The most that each thread uses.
  static constexpr int64_t kWorkspaceBytes = 6 << 20;

 private:
  struct Worker;

  int64_t RowsFinishedTogether() const;
  void ChooseBlocks(GemmTiling tiling);
  void RunTask(int64_t task, Worker& worker) const;
  // Of the sums from this row and column on.
  void Finish(const PanelProduct& sums, int64_t matrix, int64_t top, int64_t left,
              const KernelArguments& arguments) const;
  Tile LeftBlock(const Tile& band, int64_t from, bool packed_already, std::byte* workspace) const;

  Shape shape_;
  GemmMath math_;
  Epilogue epilogue_;
  CopyTile copy_left_ = nullptr;  // Null when it is read in place.
  bool pairs_;
  bool in_place_;  // The sums are made in the output.
  int64_t left_bytes_;
  int64_t packed_bytes_;  // Of an element of the left factor's copy.
  int64_t compute_bytes_;
  int64_t output_bytes_;
  int threads_;
  int64_t depth_ = 1;  // Of one block, as the next two are.
  int64_t rows_ = 1;
  int64_t columns_ = 1;
  int64_t bands_ = 1;
  int64_t strips_ = 1;
  bool keeps_left_ = false;  // A band's whole depth stays packed from one strip to the next.
  bool keeps_sums_ = true;   // Otherwise one block has the whole depth, and a few rows are enough.
  int64_t left_at_ = 0;
  int64_t sums_at_ = 0;
  WorkspaceLayout layout_;
};

}  // namespace kjudge
