#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/core/ops/reduction.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/reductions.source_hash.h"
#include "kernels/cpu/simd/move_math.h"
#include "kernels/cpu/simd/reduce_math.h"
#include "kernels/cpu/simd/tile_math.h"
#include "kernels/cpu/variant.h"
#include "kernels/runtime/loop_nest.h"

namespace kjudge {
namespace {

struct Reduction {
  absl::string_view op;
  Fold fold;
  bool averages = false;
};

// How threads share the terms when there are too few outputs to share.
enum class TermSplit : uint8_t {
  kEqual,
  kFirstCome,  // A faster core takes more, so the order of additions varies.
};

// Terms may be taken in any order, so they are taken in memory's.
LoopNest<1> NestOfTerms(const ReductionShape& shape) {
  Dims order(shape.reduced.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) {
    return shape.reduced_strides[axis] == 0 ? kUnbounded : std::abs(shape.reduced_strides[axis]);
  });
  Dims extents;
  Dims strides;
  for (const int64_t axis : order) {
    extents.push_back(shape.reduced[axis]);
    strides.push_back(shape.reduced_strides[axis]);
  }
  return {extents, {strides}};
}

// Whether vectors should run across neighbouring outputs, and not along the terms of one.
bool GoesAcross(const LoopNest<1>& outputs, const LoopNest<1>& terms) {
  constexpr int64_t kShort = 16;
  if (std::min(outputs.extent(), terms.extent()) < kShort) return outputs.extent() > terms.extent();
  return terms.stride(0) != 1 &&
         (outputs.stride(0) == 1 || std::abs(outputs.stride(0)) < std::abs(terms.stride(0)));
}

class ReducePlan {
 public:
  ReducePlan(const Reduction& reduction, const ReductionShape& shape, DType dtype, int threads,
             TermSplit split)
      : outputs_(shape.kept, {shape.kept_strides}),
        terms_(NestOfTerms(shape)),
        math_(ReduceMathOf(reduction.fold, dtype)),
        copy_(TileMath(dtype, dtype)),
        round_(CastMath(DType::kF64, dtype)),
        bytes_(BytesOf(dtype)),
        reduction_(reduction),
        threads_(threads),
        split_(split),
        across_(GoesAcross(outputs_, terms_)) {}

  absl::Status operator()(const KernelArguments& arguments) const {
    const int64_t outputs = outputs_.size();
    const bool few = across_ ? terms_.size() >= 32 * threads_ : outputs < 16 * threads_;
    if (threads_ > 1 && outputs <= kBlock && (few || split_ == TermSplit::kFirstCome)) {
      ShareTerms(arguments);
    } else {
      ShareOutputs(arguments);
    }
    return absl::OkStatus();
  }

  static constexpr int64_t kBlock = kMostFoldedColumns;

 private:
  void ShareOutputs(const KernelArguments& arguments) const {
    const int64_t outputs = outputs_.size();
    const int64_t tasks =
        RoundUp(std::max(CeilDivide(outputs, kBlock),
                         across_ ? 1 : TaskCount(threads_, outputs * terms_.size(), 1 << 17)),
                threads_);
    ShareTasks(threads_, tasks, [&](int /*part*/, int64_t task) {
      const IndexRange block = PartOf(outputs, across_ ? 16 : 4, task, tasks);
      if (block.size() == 0) return;
      std::array<double, kBlock> totals;
      std::fill_n(totals.begin(), block.size(), math_.identity);
      FoldInHalves(arguments.inputs[0], block, {0, terms_.size()}, totals.data());
      Write(totals.data(), block, arguments.output);
    });
  }

  void ShareTerms(const KernelArguments& arguments) const {
    const IndexRange block{0, outputs_.size()};
    const int64_t pitch = RoundUp(block.size(), 16) + 16;  // Threads share no cache line.
    std::vector<double> totals(pitch * threads_, math_.identity);
    const int64_t tasks = split_ == TermSplit::kEqual
                              ? threads_
                              : TaskCount(threads_, block.size() * terms_.size(), 1 << 16);
    ShareTasks(threads_, tasks, [&](int part, int64_t task) {
      FoldInHalves(arguments.inputs[0], block, PartOf(terms_.size(), across_ ? 4 : 64, task, tasks),
                   &totals[pitch * part]);
    });
    for (int part = 1; part < threads_; ++part) Join(&totals[pitch * part], block, totals.data());
    Write(totals.data(), block, arguments.output);
  }

  // Halving keeps the error of a long sum near that of a short one.
  // NOLINTNEXTLINE(misc-no-recursion): it is as deep as the logarithm of the terms.
  void FoldInHalves(const void* x, IndexRange block, IndexRange terms, double* totals) const {
    const bool long_runs = !across_ && terms_.stride(0) == 1;
    const int64_t at_once =
        across_ ? 4096 : 64 * std::min<int64_t>(terms_.extent(), long_runs ? 1 << 16 : 512);
    if (terms.size() <= at_once) {
      FoldBlock(x, block, terms, totals);
      return;
    }
    const int64_t middle = terms.begin + (terms.size() / 2);
    std::vector<double> halves(block.size(), math_.identity);
    FoldInHalves(x, block, {terms.begin, middle}, totals);
    FoldInHalves(x, block, {middle, terms.end}, halves.data());
    Join(halves.data(), block, totals);
  }

  void FoldBlock(const void* x, IndexRange block, IndexRange terms, double* totals) const {
    outputs_.ForEachRun(
        block.begin, block.end, kBlock, [&](auto start, int64_t index, int64_t outputs) {
          terms_.ForEachRun(
              terms.begin, terms.end, kUnbounded, [&](auto at, int64_t, int64_t count) {
                const void* first = Advance(x, (start[0] + at[0]) * bytes_);
                FoldTile(across_
                             ? Tile{first, count, outputs, terms_.stride(0), outputs_.stride(0)}
                             : Tile{first, outputs, count, outputs_.stride(0), terms_.stride(0)},
                         totals + (index - block.begin));
              });
        });
  }

  // A tile whose rows are not contiguous goes through the stack, a piece at a time.
  void FoldTile(const Tile& tile, double* totals) const {
    const auto fold = across_ ? math_.each_column : math_.each_row;
    if (tile.column_step == 1) {
      fold(tile, totals);
      return;
    }
    alignas(64) std::array<uint64_t, 4096> copy;
    const int64_t width =
        std::min(tile.columns, std::ssize(copy) / std::min<int64_t>(tile.rows, 16));
    const int64_t height = std::ssize(copy) / width;
    for (int64_t left = 0; left < tile.columns; left += width) {
      for (int64_t top = 0; top < tile.rows; top += height) {
        const Tile piece = tile.Part(top, left, height, width, bytes_);
        copy_(piece, copy.data(), piece.columns);
        fold({copy.data(), piece.rows, piece.columns, piece.columns},
             totals + (across_ ? left : top));
      }
    }
  }

  void Join(const double* more, IndexRange block, double* totals) const {
    ReduceMathOf(reduction_.fold, DType::kF64).each_column({more, 1, block.size()}, totals);
  }

  void Write(double* totals, IndexRange block, void* output) const {
    if (reduction_.averages) {
      for (int64_t i = 0; i < block.size(); ++i) totals[i] /= static_cast<double>(terms_.size());
    }
    const void* input = totals;
    round_(&input, Advance(output, block.begin * bytes_), block.size());
  }

  LoopNest<1> outputs_;
  LoopNest<1> terms_;
  ReduceMath math_;
  CopyTile copy_;
  MapFunction round_;
  int64_t bytes_;
  Reduction reduction_;
  int threads_;
  TermSplit split_;
  bool across_;
};

Kernel ReduceKernel(const Reduction& reduction, DType dtype, TermSplit split, int threads) {
  const bool first_come = split == TermSplit::kFirstCome;
  KernelInfo info = CpuVariant(SimdOrigin(kReductionsSourceHash), reduction.op, {dtype, dtype},
                               absl::StrCat(reduction.op, first_come ? "-unordered" : ""), threads);
  info.cost = {.compute_efficiency = EfficiencyAt(dtype, 0.3), .call_ns = 60, .piece_ns = 5};
  info.error_bound = reduction.fold == Fold::kSum ? ErrorBound(dtype, 48) : 0;
  if (first_come) {
    info.bit_stable = false;
    info.shape_limits = {AtMost("outputs", ReducePlan::kBlock), AtLeast("elements", 1 << 18)};
  }
  return {std::move(info), [=](const CheckedProblem& problem) -> Launch {
            return ReducePlan(reduction, ReductionShapeOf(problem), dtype, threads, split);
          }};
}

}  // namespace

void AddReductionKernels(int threads, Registry& registry) {
  constexpr std::array kReductions = {
      Reduction{"sum", Fold::kSum},           Reduction{"mean", Fold::kSum, true},
      Reduction{"max", Fold::kMax},           Reduction{"min", Fold::kMin},
      Reduction{"reduce_sum_to", Fold::kSum}, Reduction{"reduce_max_to", Fold::kMax},
  };
  for (const Reduction& reduction : kReductions) {
    for (const DType dtype : kFloatDTypes) {
      registry.Add(ReduceKernel(reduction, dtype, TermSplit::kEqual, threads));
      if (threads > 1 && reduction.fold == Fold::kSum)
        registry.Add(ReduceKernel(reduction, dtype, TermSplit::kFirstCome, threads));
    }
  }
}

}  // namespace kjudge
