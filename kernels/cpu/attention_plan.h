#pragma once

#include "kernels/core/ops/attention.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/simd/attention_math.h"
#include "kernels/cpu/simd/move_math.h"
#include "kernels/cpu/simd/tile_math.h"
#include "kernels/cpu/variant.h"
#include "kernels/cpu/workspace.h"

namespace kjudge {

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
  std::array<Dims, 3> strides_;
  int threads_;
  int64_t grain_;
  int64_t blocks_ = 1;
};

inline KernelInfo AttentionVariant(const Origin& origin, DType dtype, absl::string_view algorithm,
                                   int64_t most_depth, int threads) {
  KernelInfo info = CpuVariant(origin, "attention", DTypes(4, dtype), algorithm, threads);
  info.shape_limits = {AtMost("depth", most_depth)};
  info.cost = {.compute_efficiency = EfficiencyAt(dtype, 0.7),
               .memory_efficiency = 0.5,
               .call_ns = 100,
               .piece_ns = 200};
  info.error_bound = ErrorBound(dtype, kProductRoundings);
  return info;
}

}  // namespace kjudge
