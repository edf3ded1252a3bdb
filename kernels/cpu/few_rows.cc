#include <cstring>

#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/few_rows.source_hash.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/product.h"
#include "kernels/cpu/simd/few_row_math.h"
#include "kernels/cpu/simd/tile_math.h"
#include "kernels/cpu/variant.h"
#include "kernels/cpu/workspace.h"

namespace kjudge {
namespace {

// A product that is bound by reading its weights, which it does once and in place. Threads take
// strips of columns, so every output is summed in one order whoever takes it.
class FewRowPlan {
 public:
  FewRowPlan(const CheckedProblem& problem, FewRowTiling tiling, int threads)
      : FewRowPlan(problem, ComputeDType(problem.inputs()[0].dtype), tiling, threads) {}

  absl::Status operator()(const KernelArguments& arguments) const {
    KJ_ASSIGN_OR_RETURN(const Workspace workspace, Workspace::Borrow(threads_, layout_.bytes()));
    TaskQueue queue(product_.batch.size() * bands_ * strips_, threads_);
    ForEachPart(threads_, [&](int part) {
      Tile packed;
      queue.Drain(part,
                  [&](int64_t task) { RunTask(arguments, task, workspace.Of(part), packed); });
    });
    return absl::OkStatus();
  }

  static constexpr int64_t kWorkspaceBytes = 2 << 20;  // The most that each thread uses.

 private:
  static constexpr int64_t kMostXBytes = 1 << 20;
  static constexpr int64_t kMostSumsBytes = 128 << 10;

  FewRowPlan(const CheckedProblem& problem, DType compute, FewRowTiling tiling, int threads)
      : product_(ProductOf(problem)),
        epilogue_(problem, compute),
        copy_x_(TileMath(problem.inputs()[0].dtype, compute)),
        tiling_(tiling),
        x_bytes_(BytesOf(problem.inputs()[0].dtype)),
        w_bytes_(BytesOf(problem.inputs()[1].dtype)),
        compute_bytes_(BytesOf(compute)),
        threads_(threads),
        bands_(CeilDivide(product_.a.rows, kMostFewRows)) {
    const Tile& w = product_.b;
    const bool transposed = w.row_step == 1 && (w.column_step != 1 || w.columns < w.rows);
    const FewRowMath math = FewRowMathOf(problem.inputs()[1].dtype);
    multiply_ = transposed ? math.transposed : math.plain;

    const int64_t rows = CeilDivide(product_.a.rows, bands_);
    // Plain weights are read in longer runs when strips are few and wide.
    const int64_t wanted = transposed ? TaskCount(threads, w.rows * w.columns, 1 << 17) : threads;
    const int64_t matrices = product_.batch.size() * bands_;
    strips_ = RoundUp(CeilDivide(w.columns * rows * compute_bytes_, kMostSumsBytes),
                      CeilDivide(wanted, matrices));
    grain_ = transposed ? 24 : 32;
    depth_ = std::clamp<int64_t>(w.rows, 1, kMostXBytes / (rows * compute_bytes_));
    x_pitch_ = SpreadPitch(depth_, compute_bytes_);
    sums_pitch_ = SpreadPitch(RoundUp(CeilDivide(w.columns, strips_), grain_), compute_bytes_);
    layout_.Add(rows * x_pitch_ * compute_bytes_);
    sums_at_ = layout_.Add(rows * sums_pitch_ * compute_bytes_);
  }

  // `packed` is the part of x that the workspace holds.
  void RunTask(const KernelArguments& arguments, int64_t task, std::byte* workspace,
               Tile& packed) const {
    const int64_t matrix = task / (bands_ * strips_);
    const int64_t n = product_.b.columns;
    const IndexRange rows = PartOf(product_.a.rows, 1, task % bands_, bands_);
    const IndexRange columns = PartOf(n, grain_, task / bands_ % strips_, strips_);
    if (columns.size() == 0) return;
    const auto offsets = product_.batch.OffsetsAt(matrix);
    Tile x = product_.a;
    Tile w = product_.b;
    x.first = Advance(arguments.inputs[0], offsets[0] * x_bytes_);
    w.first = Advance(arguments.inputs[1], offsets[1] * w_bytes_);

    void* sums = workspace + sums_at_;
    std::memset(sums, 0, rows.size() * sums_pitch_ * compute_bytes_);
    for (int64_t from = 0; from < w.rows; from += depth_) {
      const Tile part = x.Part(rows.begin, from, rows.size(), depth_, x_bytes_);
      if (std::exchange(packed, part) != part) Pack(part, workspace);
      multiply_({.x = {workspace, part.rows, part.columns, x_pitch_},
                 .w = w.Part(from, columns.begin, depth_, columns.size(), w_bytes_),
                 .sums = sums,
                 .pitch = sums_pitch_,
                 .tiling = tiling_});
    }
    const int64_t index = ((matrix * x.rows + rows.begin) * n) + columns.begin;
    epilogue_.Finish({sums, sums_pitch_, rows.size(), columns.size(), columns.begin,
                      Advance(arguments.output, index * x_bytes_), n},
                     arguments.inputs);
  }

  void Pack(const Tile& x, std::byte* to) const {
    copy_x_(x, to, x_pitch_);
    const int64_t used = x.columns * compute_bytes_;
    for (int64_t row = 0; used % 64 != 0 && row < x.rows; ++row) {
      std::memset(to + (row * x_pitch_ * compute_bytes_) + used, 0, 64 - (used % 64));
    }
  }

  Product product_;
  Epilogue epilogue_;
  CopyTile copy_x_;
  void (*multiply_)(const FewRowProduct&) = nullptr;
  FewRowTiling tiling_;
  int64_t x_bytes_;  // The output has x's dtype.
  int64_t w_bytes_;
  int64_t compute_bytes_;
  int threads_;
  int64_t bands_;
  int64_t strips_ = 1;
  int64_t grain_ = 1;
  int64_t depth_ = 1;
  int64_t x_pitch_ = 0;
  int64_t sums_pitch_ = 0;
  int64_t sums_at_ = 0;
  WorkspaceLayout layout_;
};

Kernel FewRowKernel(const ProductSignature& signature, absl::string_view algorithm,
                    FewRowTiling tiling, int threads) {
  KernelInfo info = CpuVariant(SimdOrigin(kFewRowsSourceHash), signature.op, signature.dtypes,
                               algorithm, threads);
  info.shape_limits = {AtMost("m", kMostFewRows)};
  info.layout_limits = {{1, Layout::kBlasMatrix}};
  if (signature.op == "linear") info.layout_limits.push_back({2, Layout::kContiguous});
  info.cost = {
      .compute_efficiency = EfficiencyAt(signature.dtypes[0], 0.7), .call_ns = 80, .piece_ns = 100};
  info.workspace_bytes = threads * FewRowPlan::kWorkspaceBytes;
  info.error_bound = ErrorBound(signature.dtypes.back(), kProductRoundings);
  return {std::move(info), [=](const CheckedProblem& problem) -> Launch {
            return FewRowPlan(problem, tiling, threads);
          }};
}

}  // namespace

void AddFewRowKernels(int threads, Registry& registry) {
  for (const ProductSignature& signature : ProductSignatures()) {
    const auto add = [&](absl::string_view algorithm, FewRowTiling tiling) {
      registry.Add(FewRowKernel(signature, algorithm, tiling, threads));
    };
    add("few-a", {.slab_rows = 8, .streams = 4, .x_bytes = 1 << 20, .prefetch = false});
    add("few-b", {.slab_rows = 8, .streams = 4, .x_bytes = 1 << 20, .prefetch = true});
    add("few-c", {.slab_rows = 16, .streams = 8, .x_bytes = 16 << 10, .prefetch = true});
    add("few-d", {.slab_rows = 16, .streams = 8, .x_bytes = 32 << 10, .prefetch = false});
    add("few-e", {.slab_rows = 32, .streams = 8, .x_bytes = 32 << 10, .prefetch = true});
    add("few-f", {.slab_rows = 4, .streams = 4, .x_bytes = 16 << 10, .prefetch = false});
  }
}

}  // namespace kjudge
