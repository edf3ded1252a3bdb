#include <cstring>

#include "kernels/cpu/attention_flash.source_hash.h"
#include "kernels/cpu/attention_plan.h"
#include "kernels/cpu/simd/gemm_math.h"
#include "kernels/cpu/simd/pair_math.h"

namespace kjudge {
namespace {

constexpr int64_t kMostQueryRows = 128;

// Queries run along the vectors. So softmax needs no step across lanes, and keys and values are
// read in place, as the left factors of two products.
class PanelAttention {
 public:
  PanelAttention(const CheckedProblem& problem, int64_t keys_together, bool pairs, int threads)
      : gemm_(GemmMathOf(ComputeDType(problem.output().dtype))),
        score_(pairs ? PairedGemmMath() : gemm_),
        pairs_(pairs ? BestPairMath() : PairMath{}),
        plan_(problem, kMostQueryRows, gemm_.panel_columns, threads),
        pack_(PanelMath(plan_.compute, plan_.compute)),
        transpose_(TileMath(plan_.compute, plan_.compute)),
        keys_together_(keys_together) {
    const AttentionShape& s = plan_.shape;
    const int64_t column = kMostQueryRows * plan_.compute_bytes;
    layout_.Add(std::max(s.depth, s.value_depth) * column);
    queries_at_ = layout_.Add(s.depth * column);
    values_at_ = layout_.Add(s.value_depth * column);
    largest_at_ = layout_.Add(column);
    total_at_ = layout_.Add(column);
    scores_at_ = layout_.Add(keys_together * gemm_.panel_columns * plan_.compute_bytes);
    if (plan_.has_mask()) {
      mask_at_ = layout_.Add(keys_together * gemm_.panel_columns * plan_.compute_bytes);
      flags_at_ = layout_.Add(keys_together * gemm_.panel_columns);
    }
    pitch_ = SpreadPitch(std::max(s.depth, s.value_depth), plan_.compute_bytes);
    for (int64_t& at : copies_at_) at = layout_.Add(keys_together * pitch_ * plan_.compute_bytes);
  }

  absl::Status operator()(const KernelArguments& arguments) const {
    return plan_.Run(arguments, layout_, [this](const AttentionTask& task, std::byte* workspace) {
      Attend(task, workspace);
    });
  }

 private:
  void Attend(const AttentionTask& task, std::byte* workspace) const {
    const AttentionShape& s = plan_.shape;
    const int64_t rows = task.rows.size();
    const int64_t padded = RoundUp(rows, gemm_.panel_columns);
    plan_.LoadQueries(task, workspace, s.depth);
    pack_({workspace, s.depth, rows, 1, s.depth}, workspace + queries_at_, 0, s.depth);
    if (pairs_.zip != nullptr) pairs_.pair_panels(workspace + queries_at_, s.depth, rows);
    std::memset(workspace + values_at_, 0, padded * s.value_depth * plan_.compute_bytes);
    plan_.math.begin(StateOf(workspace, 0, rows), padded);
    for (int64_t first = 0; first < task.keys.rows; first += keys_together_) {
      const Tile keys = KeysOf(task, first, workspace + copies_at_[0]);
      const Tile values = BlockOf(task.values, first, workspace + copies_at_[1]);
      for (int64_t row = 0; row < rows; row += gemm_.panel_columns)
        AttendPanel(task, row, first, keys, values, workspace);
    }
    for (int64_t row = 0; row < rows; row += gemm_.panel_columns) {
      const ScoreBlock state = StateOf(workspace, row, rows);
      const int64_t count = std::min(gemm_.panel_columns, rows - row);
      plan_.math.finish_panel(state);
      transpose_({state.values, count, s.value_depth, 1, gemm_.panel_columns}, workspace,
                 s.value_depth);
      plan_.Store(workspace, task, task.rows.begin + row, count);
    }
  }

  void AttendPanel(const AttentionTask& task, int64_t row, int64_t first, Tile keys, Tile values,
                   std::byte* workspace) const {
    ScoreBlock state = StateOf(workspace, row, task.rows.size());
    std::array<int64_t, kMostQueryRows> visible;
    const std::span seen(visible.data(), state.queries);
    for (int64_t i = 0; i < state.queries; ++i) {
      seen[i] =
          plan_.Visible(std::min(task.rows.begin + row + i, task.rows.end - 1), first, keys.rows);
    }
    const auto [least, most] = std::ranges::minmax(seen);
    if (most == 0) return;
    state.keys = keys.rows = values.rows = most;
    state.visible = least < most ? visible.data() : nullptr;
    const int64_t pitch = gemm_.panel_columns;
    const void* queries = workspace + queries_at_ + (row * keys.columns * plan_.compute_bytes);
    score_.multiply({keys, queries, state.queries, state.scores, pitch, false});
    if (plan_.has_mask()) {
      const int64_t top = task.rows.begin + row;
      plan_.LoadMask(task, {top, std::min(top + pitch, task.rows.end)}, {first, first + most},
                     workspace + mask_at_, pitch, workspace + flags_at_);
      state.added = workspace + mask_at_;
    }
    plan_.math.weigh_panel(state);
    gemm_.multiply({values.Transposed(), state.scores, state.queries, state.values, pitch, true});
  }

  Tile KeysOf(const AttentionTask& task, int64_t first, std::byte* copy) const {
    if (pairs_.zip == nullptr) return BlockOf(task.keys, first, copy);
    const Tile keys = task.keys.Part(first, 0, keys_together_, task.keys.columns, plan_.bytes);
    const int64_t whole = keys.columns / 2;
    pairs_.zip({keys.first, keys.rows, whole, keys.row_step, 2 * keys.column_step},
               keys.column_step, copy, pitch_);
    pairs_.zip(keys.Part(0, 2 * whole, keys.rows, 1, plan_.bytes), std::nullopt,
               copy + (whole * plan_.compute_bytes), pitch_);
    return {copy, keys.rows, keys.columns - whole, pitch_};
  }

  Tile BlockOf(const Tile& all, int64_t first, std::byte* copy) const {
    const Tile block = all.Part(first, 0, keys_together_, all.columns, plan_.bytes);
    // Rows far apart would compete for a few sets of the cache.
    if (plan_.dtype == plan_.compute && std::abs(block.row_step) <= 2 * block.columns &&
        block.column_step == 1) {
      return block;
    }
    plan_.widen(block, copy, pitch_);
    return {copy, block.rows, block.columns, pitch_};
  }

  // Of the panel that starts at `row`.
  ScoreBlock StateOf(std::byte* workspace, int64_t row, int64_t rows) const {
    const int64_t offset = row * plan_.compute_bytes;
    return {.scores = workspace + scores_at_,
            .queries = std::min(gemm_.panel_columns, RoundUp(rows - row, gemm_.lanes)),
            .scale = plan_.shape.scale,
            .largest = workspace + largest_at_ + offset,
            .total = workspace + total_at_ + offset,
            .values = workspace + values_at_ + (offset * plan_.shape.value_depth),
            .value_depth = plan_.shape.value_depth};
  }

  GemmMath gemm_;
  GemmMath score_;  // With pairs, only this product has them: the weights would have to be rounded.
  PairMath pairs_;
  AttentionPlan plan_;
  PackPanels pack_;
  CopyTile transpose_;
  int64_t keys_together_;
  WorkspaceLayout layout_;
  int64_t queries_at_ = 0;
  int64_t values_at_ = 0;
  int64_t largest_at_ = 0;
  int64_t total_at_ = 0;
  int64_t scores_at_ = 0;
  int64_t mask_at_ = 0;
  int64_t flags_at_ = 0;
  int64_t pitch_ = 0;
  std::array<int64_t, 2> copies_at_{};
};

Kernel FlashKernel(const DTypes& dtypes, absl::string_view algorithm, int64_t keys_together,
                   IndexRange depths, int threads, bool pairs = false) {
  KernelInfo info = AttentionVariant(SimdOrigin(kAttentionFlashSourceHash), dtypes, algorithm,
                                     depths.end, threads);
  info.shape_limits[0].least = depths.begin;
  info.workspace_bytes = threads * depths.end * (6 << 10);
  return {std::move(info), [=](const CheckedProblem& problem) -> Launch {
            return PanelAttention(problem, keys_together, pairs, threads);
          }};
}

}  // namespace

void AddFlashAttentionKernels(int threads, Registry& registry) {
  for (const DTypes& dtypes : AttentionSignatures()) {
    registry.Add(FlashKernel(dtypes, "flash-96", 96, {0, 1024}, threads));
    registry.Add(FlashKernel(dtypes, "flash-168", 168, {0, 1024}, threads));
    registry.Add(FlashKernel(dtypes, "flash-deep", 48, {1025, 16'384}, threads));
    if (MultipliesPairsOf(dtypes[0]))
      registry.Add(FlashKernel(dtypes, "flash-pairs", 168, {0, 1024}, threads, /*pairs=*/true));
  }
}

}  // namespace kjudge
