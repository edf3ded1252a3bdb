#pragma once

#include <cstring>
#include <vector>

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
  const void* mask;  // Of the group's first head; null if there is none.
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
    for (size_t i = 0; i < 3; ++i) strides_[i] = problem.inputs()[i].strides;
    if (problem.inputs().size() > 3) {
      const DType mask = problem.inputs()[3].dtype;
      strides_[3] = MaskStridesOf(problem);
      mask_bytes_ = BytesOf(mask);
      copy_mask_ = TileMath(mask, mask == DType::kBool ? mask : compute);
    }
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
    SpreadHiddenNaNs(arguments);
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
                     ((group / shape.key_heads * steps[0]) + (head * steps[1])) *
                         (input == 3 ? mask_bytes_ : bytes));
    };
    return {.rows = rows,
            .queries = start(0, shape.group()),
            .keys = {start(1, 1), keys, shape.depth, strides_[1][2], strides_[1][3]},
            .values = {start(2, 1), keys, shape.value_depth, strides_[2][2], strides_[2][3]},
            .output = Advance(arguments.output, group * group_rows * shape.value_depth * bytes),
            .mask = has_mask() ? start(3, shape.group()) : nullptr};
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

  bool has_mask() const { return copy_mask_ != nullptr; }

  // Writes what the mask adds to the scores of these rows and keys, with keys `pitch` apart and the
  // rows side by side, or for one row with a pitch of 1. `flags` has room for as many bytes.
  void LoadMask(const AttentionTask& task, IndexRange rows, IndexRange keys, std::byte* to,
                int64_t pitch, std::byte* flags) const {
    const Dims& steps = strides_[3];
    const bool is_bool = mask_bytes_ == 1;
    for (int64_t row = rows.begin; row < rows.end;) {
      const int64_t query = row % shape.queries;
      const int64_t count = std::min(shape.queries - query, rows.end - row);
      const int64_t offset =
          (row / shape.queries * steps[1]) + (query * steps[2]) + (keys.begin * steps[3]);
      const Tile part{Advance(task.mask, offset * mask_bytes_), count, keys.size(), steps[2],
                      steps[3]};
      const int64_t place = row - rows.begin;
      copy_mask_(pitch == 1 ? part : part.Transposed(),
                 is_bool ? flags + place : to + (place * compute_bytes), pitch);
      row += count;
    }
    if (is_bool) math.bias_of_flags(flags, to, keys.size() * pitch);
  }

  // PyTorch multiplies the values that a causal mask hides by 0, so one that is not finite spoils
  // its column for the queries before it. The algorithms may have skipped it.
  void SpreadHiddenNaNs(const KernelArguments& arguments) const {
    if (!shape.causal) return;
    ParallelFor(threads_, shape.batch * shape.key_heads, 1, [&](int64_t begin, int64_t end) {
      for (int64_t group = begin; group < end; ++group) {
        AttentionTask task = TaskAt(arguments, group * blocks_);
        task.values.rows = shape.keys;
        for (int64_t left = 0; left < shape.value_depth; left += kScanned) SpoilColumns(task, left);
      }
    });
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
  static constexpr int64_t kScanned = 128;

  void SpoilColumns(const AttentionTask& task, int64_t left) const {
    constexpr int64_t kKeys = 16;
    alignas(64) std::array<double, kKeys * kScanned> wide;
    std::array<int64_t, kScanned> last_bad_key{};
    for (int64_t first = 0; first < shape.keys; first += kKeys) {
      const Tile part = task.values.Part(first, left, kKeys, kScanned, bytes);
      widen(part, wide.data(), part.columns);
      if (math.are_finite(wide.data(), part.rows * part.columns)) continue;
      for (int64_t i = 0; i < part.rows * part.columns; ++i) {
        if (!math.are_finite(Advance(wide.data(), i * compute_bytes), 1))
          last_bad_key[i % part.columns] = first + (i / part.columns);
      }
    }
    for (int64_t column = 0; column < kScanned; ++column) {
      const int64_t spoiled = std::min(last_bad_key[column], shape.queries);
      for (int64_t i = 0; i < shape.group() * spoiled; ++i) {
        const int64_t row = (i / spoiled * shape.queries) + (i % spoiled);
        // With every bit set, each float is a NaN.
        std::memset(Advance(task.output, ((row * shape.value_depth) + left + column) * bytes), 0xFF,
                    bytes);
      }
    }
  }

  std::array<Dims, 4> strides_;
  CopyTile copy_mask_ = nullptr;
  int64_t mask_bytes_ = 0;
  int threads_;
  int64_t grain_;
  int64_t blocks_ = 1;
};

// Without a mask, with one that is added to the scores, and with one of flags.
inline std::vector<DTypes> AttentionSignatures() {
  std::vector<DTypes> signatures;
  for (const DType t : kFloatDTypes) {
    signatures.insert(signatures.end(),
                      {DTypes(4, t), DTypes(5, t), DTypes{t, t, t, DType::kBool, t}});
  }
  return signatures;
}

inline KernelInfo AttentionVariant(const Origin& origin, const DTypes& dtypes,
                                   absl::string_view algorithm, int64_t most_depth, int threads) {
  const DType dtype = dtypes[0];
  KernelInfo info = CpuVariant(origin, "attention", dtypes, algorithm, threads);
  info.shape_limits = {AtMost("depth", most_depth)};
  info.cost = {.compute_efficiency = EfficiencyAt(dtype, 0.7),
               .memory_efficiency = 0.5,
               .call_ns = 100,
               .piece_ns = 200};
  info.error_bound = ErrorBound(dtype, kProductRoundings);
  return info;
}

}  // namespace kjudge
