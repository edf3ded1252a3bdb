#include "kernels/core/ops/attention.h"

#include <cstring>

#include "kernels/cpu/attention.source_hash.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/simd/attention_math.h"
#include "kernels/cpu/simd/dot_math.h"
#include "kernels/cpu/simd/gemm_math.h"
#include "kernels/cpu/simd/move_math.h"
#include "kernels/cpu/simd/slab_math.h"
#include "kernels/cpu/simd/tile_math.h"
#include "kernels/cpu/variant.h"
#include "kernels/cpu/workspace.h"

namespace kjudge {
namespace {

constexpr int64_t kMostDepth = 1024;
constexpr int64_t kMostQueryRows = 128;
constexpr int64_t kAttentionWorkspaceBytes = 6 << 20;  // The most that each thread uses.

// A block of queries with the keys and values that they share. The queries of all the heads of a
// group count as rows of one matrix, so that each key is read once for all of them.
struct AttentionTask {
  IndexRange rows;
  const void* queries;  // Of the group's first head.
  Tile keys;            // Only those that some query sees.
  Tile values;
  void* output;
};

// What both algorithms do alike.
class AttentionPlan {
 public:
  AttentionPlan(const CheckedProblem& problem, int64_t most_rows, int64_t grain, int threads)
      : shape(AttentionShapeOf(problem)),
        dtype(problem.output().dtype),
        compute(ComputeDType(dtype)),
        bytes(BytesOf(dtype)),
        compute_bytes(BytesOf(compute)),
        math(AttentionMathOf(compute)),
        widen(TileMath(dtype, compute)),
        store(CastMath(compute, dtype)),
        threads_(threads),
        grain_(grain) {
    for (size_t i = 0; i < strides_.size(); ++i) strides_[i] = problem.inputs()[i].strides;
    const int64_t groups = shape.batch * shape.key_heads;
    blocks_ =
        std::max(CeilDivide(shape.group() * shape.queries, most_rows), CeilDivide(threads, groups));
  }

  // Calls attend(task, workspace) for every block.
  template <typename Attend>
  absl::Status Run(const KernelArguments& arguments, const WorkspaceLayout& layout,
                   const Attend& attend) const {
    KJ_ASSIGN_OR_RETURN(const Workspace workspace, Workspace::Borrow(threads_, layout.bytes()));
    ShareTasks(threads_, shape.batch * shape.key_heads * blocks_, [&](int part, int64_t index) {
      const AttentionTask task = TaskAt(arguments, index);
      if (task.rows.size() > 0) attend(task, workspace.Of(part));
    });
    return absl::OkStatus();
  }

  // Widens the task's queries into rows `pitch` apart.
  void LoadQueries(const AttentionTask& task, std::byte* to, int64_t pitch) const {
    const Dims& steps = strides_[0];
    for (int64_t row = task.rows.begin; row < task.rows.end;) {
      const int64_t query = row % shape.queries;
      const int64_t count = std::min(shape.queries - query, task.rows.end - row);
      const int64_t offset = (row / shape.queries * steps[1]) + (query * steps[2]);
      widen({Advance(task.queries, offset * bytes), count, shape.depth, steps[2], steps[3]},
            to + ((row - task.rows.begin) * pitch * compute_bytes), pitch);
      row += count;
    }
  }

  // How many of `count` keys, from `first` on, a row sees.
  int64_t Visible(int64_t row, int64_t first, int64_t count) const {
    return shape.causal ? std::clamp<int64_t>((row % shape.queries) + 1 - first, 0, count) : count;
  }

  void Store(const void* values, const AttentionTask& task, int64_t row, int64_t rows) const {
    store(&values, Advance(task.output, row * shape.value_depth * bytes), rows * shape.value_depth);
  }

  AttentionShape shape;
  DType dtype;
  DType compute;
  int64_t bytes;
  int64_t compute_bytes;
  AttentionMath math;
  CopyTile widen;
  MapFunction store;

 private:
  AttentionTask TaskAt(const KernelArguments& arguments, int64_t index) const {
    const int64_t group = index / blocks_;
    const int64_t group_rows = shape.group() * shape.queries;
    // Under a causal mask the last blocks are the longest, so they go first.
    const IndexRange rows = PartOf(group_rows, grain_, blocks_ - 1 - (index % blocks_), blocks_);
    const bool one_head = rows.begin / shape.queries == (rows.end - 1) / shape.queries;
    const int64_t keys = Visible((one_head ? rows.end : shape.queries) - 1, 0, shape.keys);
    const auto start = [&](size_t input, int64_t heads_each) {
      const Dims& steps = strides_[input];
      const int64_t head = group % shape.key_heads * heads_each;
      return Advance(arguments.inputs[input],
                     ((group / shape.key_heads * steps[0]) + (head * steps[1])) * bytes);
    };
    return {.rows = rows,
            .queries = start(0, shape.group()),
            .keys = {start(1, 1), keys, shape.depth, strides_[1][2], strides_[1][3]},
            .values = {start(2, 1), keys, shape.value_depth, strides_[2][2], strides_[2][3]},
            .output = Advance(arguments.output, group * group_rows * shape.value_depth * bytes)};
  }

  std::array<Dims, 3> strides_;
  int threads_;
  int64_t grain_;
  int64_t blocks_ = 1;
};

// Queries run along the vectors. So softmax needs no step across lanes, and keys and values are
// read in place, as the left factors of two products.
class PanelAttention {
 public:
  PanelAttention(const CheckedProblem& problem, int64_t keys_together, int threads)
      : gemm_(GemmMathOf(ComputeDType(problem.output().dtype))),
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
    std::memset(workspace + values_at_, 0, padded * s.value_depth * plan_.compute_bytes);
    plan_.math.begin(StateOf(workspace, 0, rows), padded);
    for (int64_t first = 0; first < task.keys.rows; first += keys_together_) {
      const Tile keys = BlockOf(task.keys, first, workspace + copies_at_[0]);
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
    gemm_.multiply({keys, queries, state.queries, state.scores, pitch, false});
    plan_.math.weigh_panel(state);
    gemm_.multiply({values.Transposed(), state.scores, state.queries, state.values, pitch, true});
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
  int64_t pitch_ = 0;
  std::array<int64_t, 2> copies_at_{};
};

// For decoding, where queries are too few to fill a vector: both products are few-row ones.
class FewQueryAttention {
 public:
  FewQueryAttention(const CheckedProblem& problem, int threads)
      : plan_(problem, kMostFewRows, 1, threads),
        score_(DotMathOf(plan_.dtype)),
        mix_(SlabMathOf(plan_.dtype)),
        query_pitch_(SpreadPitch(plan_.shape.depth, plan_.compute_bytes)),
        score_pitch_(SpreadPitch(kKeysTogether, plan_.compute_bytes)),
        value_pitch_(SpreadPitch(plan_.shape.value_depth, plan_.compute_bytes)) {
    const int64_t column =
        std::min(kMostFewRows, plan_.shape.group() * plan_.shape.queries) * plan_.compute_bytes;
    layout_.Add(query_pitch_ * column);
    values_at_ = layout_.Add(value_pitch_ * column);
    largest_at_ = layout_.Add(column);
    total_at_ = layout_.Add(column);
    scores_at_ = layout_.Add(score_pitch_ * column);
  }

  absl::Status operator()(const KernelArguments& arguments) const {
    return plan_.Run(arguments, layout_, [this](const AttentionTask& task, std::byte* workspace) {
      Attend(task, workspace);
    });
  }

 private:
  static constexpr int64_t kKeysTogether = 480;

  void Attend(const AttentionTask& task, std::byte* workspace) const {
    const int64_t rows = task.rows.size();
    void* scores = workspace + scores_at_;
    std::memset(workspace, 0, largest_at_);
    plan_.LoadQueries(task, workspace, query_pitch_);
    plan_.math.begin(StateOf(workspace, 0), rows);
    for (int64_t first = 0; first < task.keys.rows; first += kKeysTogether) {
      const Tile keys = task.keys.Part(first, 0, kKeysTogether, kMostDepth, plan_.bytes);
      std::memset(scores, 0, rows * score_pitch_ * plan_.compute_bytes);
      if (keys.columns > 0) {
        score_({{workspace, rows, keys.columns, query_pitch_},
                keys.Transposed(),
                scores,
                score_pitch_,
                /*streams=*/8,
                /*prefetch=*/false});
      }
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t visible = plan_.Visible(task.rows.begin + row, first, keys.rows);
        ScoreBlock state = StateOf(workspace, row);
        state.keys = keys.rows;
        state.visible = &visible;
        plan_.math.weigh_row(state);
      }
      mix_({{scores, rows, keys.rows, score_pitch_},
            task.values.Part(first, 0, kKeysTogether, kMostDepth, plan_.bytes),
            workspace + values_at_,
            value_pitch_,
            /*streams=*/32,
            /*prefetch=*/true});
    }
    for (int64_t row = 0; row < rows; ++row) {
      const ScoreBlock state = StateOf(workspace, row);
      plan_.math.finish_row(state);
      plan_.Store(state.values, task, task.rows.begin + row, 1);
    }
  }

  ScoreBlock StateOf(std::byte* workspace, int64_t row) const {
    const int64_t offset = row * plan_.compute_bytes;
    return {.scores = workspace + scores_at_ + (offset * score_pitch_),
            .scale = plan_.shape.scale,
            .largest = workspace + largest_at_ + offset,
            .total = workspace + total_at_ + offset,
            .values = workspace + values_at_ + (offset * value_pitch_),
            .value_depth = plan_.shape.value_depth};
  }

  AttentionPlan plan_;
  MultiplyFewRows score_;
  MultiplyFewRows mix_;
  int64_t query_pitch_;
  int64_t score_pitch_;
  int64_t value_pitch_;
  WorkspaceLayout layout_;
  int64_t values_at_ = 0;
  int64_t largest_at_ = 0;
  int64_t total_at_ = 0;
  int64_t scores_at_ = 0;
};

KernelInfo AttentionVariant(DType dtype, absl::string_view algorithm, int threads) {
  KernelInfo info = CpuVariant(SimdOrigin(kAttentionSourceHash), "attention", DTypes(4, dtype),
                               algorithm, threads);
  info.shape_limits = {AtMost("depth", kMostDepth)};
  info.cost = {.compute_efficiency = EfficiencyAt(dtype, 0.7),
               .memory_efficiency = 0.5,
               .call_ns = 100,
               .piece_ns = 200};
  info.workspace_bytes = threads * kAttentionWorkspaceBytes;
  info.error_bound = ErrorBound(dtype, kProductRoundings);
  return info;
}

}  // namespace

void AddAttentionKernels(int threads, Registry& registry) {
  for (const DType dtype : kFloatDTypes) {
    for (const int64_t keys : {96, 168}) {
      registry.Add({AttentionVariant(dtype, absl::StrCat("flash-", keys), threads),
                    [=](const CheckedProblem& problem) -> Launch {
                      return PanelAttention(problem, keys, threads);
                    }});
    }
    KernelInfo decode = AttentionVariant(dtype, "decode", threads);
    decode.shape_limits.push_back(AtMost("rows_a_key_head", kMostFewRows));
    decode.layout_limits = {{1, Layout::kRowMajorMatrix}, {2, Layout::kRowMajorMatrix}};
    decode.cost.memory_efficiency = 0.9;
    registry.Add({std::move(decode), [=](const CheckedProblem& problem) -> Launch {
                    return FewQueryAttention(problem, threads);
                  }});
  }
}

}  // namespace kjudge
