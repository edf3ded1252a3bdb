#include <cstring>

#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/few_rows.source_hash.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/product.h"
#include "kernels/cpu/simd/binary_math.h"
#include "kernels/cpu/simd/dot_math.h"
#include "kernels/cpu/simd/pair_math.h"
#include "kernels/cpu/simd/slab_math.h"
#include "kernels/cpu/simd/tile_math.h"
#include "kernels/cpu/simd/woven_math.h"
#include "kernels/cpu/variant.h"
#include "kernels/cpu/workspace.h"
#include "kernels/runtime/products.h"

namespace kjudge {
namespace {

struct FewRowTiling {
  absl::string_view name;
  int64_t streams;
  bool prefetch = false;
  bool woven = false;         // For transposed f32 weights.
  bool splits_depth = false;  // For plain weights: each thread reads whole rows of them.
  bool pairs = false;         // It weaves bf16 too, where both factors are stored as pairs.
};

// A product that is bound by reading its weights, which it does once and in place.
class FewRowPlan {
 public:
  static constexpr int64_t kWorkspaceBytes = 4 << 20;  // The most that each thread uses.

  FewRowPlan(const CheckedProblem& problem, DType compute, FewRowTiling tiling, int threads)
      : product_(ProductOf(problem)),
        epilogue_(problem, compute),
        copy_x_(TileMath(problem.inputs()[0].dtype, compute)),
        add_(FindMap(BinaryMath(), "add", compute)),
        tiling_(tiling),
        x_bytes_(BytesOf(problem.inputs()[0].dtype)),
        w_bytes_(BytesOf(problem.inputs()[1].dtype)),
        output_bytes_(BytesOf(problem.output().dtype)),
        compute_bytes_(BytesOf(compute)),
        threads_(threads),
        bands_(CeilDivide(product_.a.rows, kMostFewRows)) {
    const Tile& w = product_.b;
    DType weights = problem.inputs()[1].dtype;
    const bool transposed = w.row_step == 1 && (w.column_step != 1 || w.columns < w.rows);
    const bool pairs = tiling.pairs && transposed && product_.batch.size() == 1 &&
                       HasPairsInRows(product_.a) && HasPairsInRows(w.Transposed());
    if (pairs) {
      product_.a = PairsInRows(product_.a);
      product_.b = PairsInRows(w.Transposed()).Transposed();
      weights = compute;
      x_bytes_ = w_bytes_ = compute_bytes_;
      copy_x_ = TileMath(compute, compute);
    }
    multiply_ = transposed ? DotMathOf(weights) : SlabMathOf(weights);
    if (pairs) multiply_ = PairedRowMath();
    if (transposed && tiling.woven && weights == DType::kF32 && product_.a.rows > 1) {
      weave_ = BestWovenMath(pairs).weave;
      multiply_ = BestWovenMath(pairs).multiply;
    }
    LayOut(transposed);
  }

  absl::Status operator()(const KernelArguments& arguments) const {
    KJ_ASSIGN_OR_RETURN(const Workspace workspace, Workspace::Borrow(threads_, layout_.bytes()));
    if (splits_depth_) {
      SplitDepth(arguments, workspace);
    } else {
      SplitColumns(arguments, workspace);
    }
    return absl::OkStatus();
  }

 private:
  struct Block {
    int64_t matrix;
    IndexRange rows;
    IndexRange columns;
  };

  void LayOut(bool transposed) {
    constexpr int64_t kMostXBytes = 1 << 20;
    constexpr int64_t kMostSumsBytes = 128 << 10;
    const Tile& w = product_.b;
    const int64_t rows = CeilDivide(product_.a.rows, bands_);
    const int64_t matrices = product_.batch.size() * bands_;
    strips_ = CeilDivide(w.columns * rows * compute_bytes_, kMostSumsBytes);
    splits_depth_ = tiling_.splits_depth && !transposed && threads_ > 1 && matrices * strips_ == 1;
    // Plain weights are read in longer runs when strips are few and wide.
    const int64_t tasks = transposed ? TaskCount(threads_, w.rows * w.columns, 1 << 18) : threads_;
    if (!splits_depth_) strips_ = RoundUp(strips_, CeilDivide(tasks, matrices));
    grain_ = transposed ? 24 : 64;
    depth_ = std::clamp<int64_t>(w.rows, 1, kMostXBytes / (kMostFewRows * compute_bytes_));
    x_pitch_ = SpreadPitch(depth_, compute_bytes_);
    sums_pitch_ = SpreadPitch(RoundUp(CeilDivide(w.columns, strips_), grain_), compute_bytes_);
    layout_.Add(rows * x_pitch_ * compute_bytes_);
    sums_at_ = layout_.Add(rows * sums_pitch_ * compute_bytes_);
    if (weave_ != nullptr) woven_at_ = layout_.Add(kMostFewRows * x_pitch_ * compute_bytes_);
  }

  void SplitColumns(const KernelArguments& arguments, const Workspace& workspace) const {
    TaskQueue queue(product_.batch.size() * bands_ * strips_, threads_);
    ForEachPart(threads_, [&](int part) {
      Tile packed;
      queue.Drain(part, [&](int64_t task) {
        const Block block{task / (bands_ * strips_),
                          PartOf(product_.a.rows, 1, task % bands_, bands_),
                          PartOf(product_.b.columns, grain_, task / bands_ % strips_, strips_)};
        if (block.columns.size() == 0) return;
        Multiply(arguments, block, {0, product_.b.rows}, workspace.Of(part), packed);
        Finish(arguments, block, workspace.Of(part));
      });
    });
  }

  void SplitDepth(const KernelArguments& arguments, const Workspace& workspace) const {
    const Block all{0, {0, product_.a.rows}, {0, product_.b.columns}};
    ForEachPart(threads_, [&](int part) {
      Tile packed;
      Multiply(arguments, all, PartOf(product_.b.rows, 16, part, threads_), workspace.Of(part),
               packed);
    });
    void* sums = workspace.Of(0) + sums_at_;
    for (int part = 1; part < threads_; ++part) {
      const std::array<const void*, 2> terms = {sums, workspace.Of(part) + sums_at_};
      add_(terms.data(), sums, all.rows.size() * sums_pitch_);
    }
    Finish(arguments, all, workspace.Of(0));
  }

  // `packed` is the part of x that the workspace holds.
  void Multiply(const KernelArguments& arguments, const Block& block, IndexRange terms,
                std::byte* workspace, Tile& packed) const {
    const auto offsets = product_.batch.OffsetsAt(block.matrix);
    Tile x = product_.a;
    Tile w = product_.b;
    x.first = Advance(arguments.inputs[0], offsets[0] * x_bytes_);
    w.first = Advance(arguments.inputs[1], offsets[1] * w_bytes_);
    std::memset(workspace + sums_at_, 0, block.rows.size() * sums_pitch_ * compute_bytes_);
    for (int64_t from = terms.begin; from < terms.end; from += depth_) {
      const int64_t depth = std::min(depth_, terms.end - from);
      const Tile part = x.Part(block.rows.begin, from, block.rows.size(), depth, x_bytes_);
      if (std::exchange(packed, part) != part) Pack(part, workspace);
      multiply_({.x = {workspace + woven_at_, part.rows, depth, x_pitch_},
                 .w = w.Part(from, block.columns.begin, depth, block.columns.size(), w_bytes_),
                 .sums = workspace + sums_at_,
                 .pitch = sums_pitch_,
                 .streams = tiling_.streams,
                 .prefetch = tiling_.prefetch});
    }
  }

  void Pack(const Tile& x, std::byte* workspace) const {
    copy_x_(x, workspace, x_pitch_);
    const int64_t used = x.columns * compute_bytes_;
    for (int64_t row = 0; used % 64 != 0 && row < x.rows; ++row) {
      std::memset(workspace + (row * x_pitch_ * compute_bytes_) + used, 0, 64 - (used % 64));
    }
    if (weave_ != nullptr) weave_({workspace, x.rows, x.columns, x_pitch_}, workspace + woven_at_);
  }

  void Finish(const KernelArguments& arguments, const Block& block, std::byte* workspace) const {
    const int64_t n = product_.b.columns;
    const int64_t index =
        ((block.matrix * product_.a.rows + block.rows.begin) * n) + block.columns.begin;
    epilogue_.Finish({workspace + sums_at_,
                      sums_pitch_,
                      block.rows.size(),
                      block.columns.size(),
                      {block.columns.begin},
                      Advance(arguments.output, index * output_bytes_),
                      n},
                     arguments.inputs);
  }

  Product product_;
  Epilogue epilogue_;
  CopyTile copy_x_;
  MapFunction add_;
  MultiplyFewRows multiply_ = nullptr;
  void (*weave_)(const Tile&, void*) = nullptr;
  FewRowTiling tiling_;
  int64_t x_bytes_;
  int64_t w_bytes_;
  int64_t output_bytes_;
  int64_t compute_bytes_;
  int threads_;
  int64_t bands_;  // A batch that shares its weights may have many rows in all.
  bool splits_depth_ = false;
  int64_t strips_ = 1;
  int64_t grain_ = 1;
  int64_t depth_ = 1;
  int64_t x_pitch_ = 0;
  int64_t sums_pitch_ = 0;
  int64_t sums_at_ = 0;
  int64_t woven_at_ = 0;  // Where x is read from, woven or not.
  WorkspaceLayout layout_;
};

Kernel FewRowKernel(const ProductSignature& signature, FewRowTiling tiling, int threads) {
  KernelInfo info = CpuVariant(SimdOrigin(kFewRowsSourceHash), signature.op, signature.dtypes,
                               tiling.name, threads);
  info.shape_limits = {AtMost("m", kMostFewRows)};
  info.layout_limits = {{1, Layout::kBlasMatrix}};
  if (tiling.pairs) info.layout_limits = {{0, Layout::kAny, 4}, {1, Layout::kBlasMatrix, 4}};
  if (signature.has_bias()) info.layout_limits.push_back({2, Layout::kContiguous});
  info.cost = {
      .compute_efficiency = EfficiencyAt(signature.dtypes[0], 0.7), .call_ns = 80, .piece_ns = 100};
  info.workspace_bytes = threads * FewRowPlan::kWorkspaceBytes;
  info.error_bound = ErrorBound(signature.dtypes.back(), kProductRoundings);
  return {std::move(info), [=](const CheckedProblem& problem) -> Launch {
            return FewRowPlan(problem, ComputeDType(problem.output().dtype), tiling, threads);
          }};
}

// A matrix times a column is that column, as a row, times the matrix's transpose.
absl::StatusOr<Launch> ColumnLaunch(const CheckedProblem& problem, FewRowTiling tiling,
                                    int threads) {
  const MatmulShape s = MatmulShapeOf(problem);
  const auto transposed = [&](Operand view, const MatrixStrides& steps, int64_t rows,
                              int64_t columns) {
    view.shape = s.batch;
    view.strides = steps.batch;
    view.shape.insert(view.shape.end(), {rows, columns});
    view.strides.insert(view.strides.end(), {steps.column, steps.row});
    return view;
  };
  KJ_ASSIGN_OR_RETURN(const CheckedProblem swapped,
                      CheckedProblem::From({"matmul",
                                            {transposed(problem.inputs()[1], s.b, 1, s.k),
                                             transposed(problem.inputs()[0], s.a, s.k, s.m)}}));
  return [plan = FewRowPlan(swapped, ComputeDType(problem.output().dtype), tiling, threads)](
             const KernelArguments& arguments) {
    const std::array inputs = {arguments.inputs[1], arguments.inputs[0]};
    return plan({inputs, arguments.output});
  };
}

Kernel ColumnKernel(DType dtype, int threads) {
  constexpr FewRowTiling kTiling = {.name = "few-column", .streams = 8, .splits_depth = true};
  KernelInfo info = FewRowKernel({"matmul", DTypes(3, dtype)}, kTiling, threads).info;
  info.shape_limits = {AtMost("n", 1), AtLeast("m", 2)};
  info.layout_limits = {{0, Layout::kBlasMatrix}};
  return {std::move(info),
          [=](const CheckedProblem& problem) { return ColumnLaunch(problem, kTiling, threads); }};
}

}  // namespace

void AddFewRowKernels(int threads, Registry& registry) {
  // Estimates tie, so the best all-rounder is first.
  constexpr std::array kTilings = {
      FewRowTiling{.name = "few-8-split", .streams = 8, .woven = true, .splits_depth = true},
      FewRowTiling{.name = "few-8", .streams = 8},
      FewRowTiling{.name = "few-4-split", .streams = 4, .splits_depth = true},
      FewRowTiling{.name = "few-8-ahead", .streams = 8, .prefetch = true, .splits_depth = true},
      FewRowTiling{.name = "few-16-ahead", .streams = 16, .prefetch = true, .woven = true},
  };
  for (const ProductSignature& signature : ProductSignatures(kFloatDTypes)) {
    for (const FewRowTiling tiling : kTilings)
      registry.Add(FewRowKernel(signature, tiling, threads));
    // A few passes over the weights can still be quicker than packing them.
    Kernel bands = FewRowKernel(
        signature, {.name = "few-bands", .streams = 8, .prefetch = true, .woven = true}, threads);
    bands.info.shape_limits = {AtLeast("m", kMostFewRows + 1), AtMost("m", 6 * kMostFewRows)};
    registry.Add(std::move(bands));
    if (!MultipliesPairsOf(signature.dtypes[0])) continue;
    Kernel paired = FewRowKernel(
        signature,
        {.name = "few-pairs", .streams = 8, .prefetch = true, .woven = true, .pairs = true},
        threads);
    paired.info.shape_limits = {AtLeast("m", 2), AtMost("m", 6 * kMostFewRows)};
    registry.Add(std::move(paired));
    // It weaves a batch that shares its weights, which has several rows in all.
    Kernel row = FewRowKernel(
        signature, {.name = "few-pairs-row", .streams = 4, .woven = true, .pairs = true}, threads);
    row.info.shape_limits = {AtMost("m", 1)};
    registry.Add(std::move(row));
  }
  for (const DType dtype : kFloatDTypes) registry.Add(ColumnKernel(dtype, threads));
}

}  // namespace kjudge
