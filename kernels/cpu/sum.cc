#include <numeric>
#include <vector>

#include "kernels/core/ops/reduction.h"
#include "kernels/cpu/float_blocks.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/simd/sum_math.h"
#include "kernels/cpu/sum.source_hash.h"
#include "kernels/cpu/variant.h"
#include "kernels/runtime/loop_nest.h"

namespace kjudge {
namespace {

// Short stretches are added in f32 and their totals in f64, so long sums stay accurate.
class SumPlan {
 public:
  SumPlan(const CheckedProblem& problem, const ReductionShape& shape, int threads)
      : kept_(shape.kept, {shape.kept_strides}),
        reduced_(shape.reduced, {shape.reduced_strides}),
        access_(problem.output().dtype),
        threads_(threads),
        by_columns_(
            kept_.extent() > 1 &&
            (reduced_.extent() <= 1 || std::abs(kept_.stride(0)) < std::abs(reduced_.stride(0)))) {}

  absl::Status operator()(const KernelArguments& arguments) const {
    if (threads_ > 1 && kept_.size() <= kBlockLength && reduced_.size() >= kept_.size() / 4) {
      SplitTerms(arguments);
    } else {
      SplitOutputs(arguments);
    }
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kRowsInFloat = 32;

  void SplitOutputs(const KernelArguments& arguments) const {
    ParallelFor(threads_, kept_.size(), by_columns_ ? 16 : 1, [&](int64_t begin, int64_t end) {
      std::array<double, kBlockLength> totals;
      for (int64_t first = begin; first < end; first += kBlockLength) {
        const int64_t count = std::min(kBlockLength, end - first);
        AddUp(arguments.inputs[0], {first, first + count}, {0, reduced_.size()}, totals.data());
        Write(totals.data(), arguments.output, first, count);
      }
    });
  }

  // With few outputs, each thread adds a share of the terms of all of them.
  void SplitTerms(const KernelArguments& arguments) const {
    const int64_t outputs = kept_.size();
    const int64_t pitch = RoundUp(outputs, 16);  // Threads share no cache line.
    std::vector<double> totals(pitch * threads_);
    ForEachPart(threads_, [&](int part) {
      AddUp(arguments.inputs[0], {0, outputs}, PartOf(reduced_.size(), 1, part, threads_),
            &totals[pitch * part]);
    });
    for (int part = 1; part < threads_; ++part) {
      for (int64_t i = 0; i < outputs; ++i) totals[i] += totals[(pitch * part) + i];
    }
    Write(totals.data(), arguments.output, 0, outputs);
  }

  void AddUp(const void* x, IndexRange outputs, IndexRange terms, double* totals) const {
    std::fill_n(totals, outputs.end - outputs.begin, 0.0);
    kept_.ForEachRun(outputs.begin, outputs.end, by_columns_ ? kBlockLength : 1,
                     [&](const auto& start, int64_t index, int64_t count) {
                       double* total = totals + (index - outputs.begin);
                       if (by_columns_) {
                         AddColumns(x, start[0], count, terms, total);
                       } else {
                         *total = AddRow(x, start[0], terms);
                       }
                     });
  }

  double AddRow(const void* x, int64_t start, IndexRange terms) const {
    FloatBlock scratch;
    double total = 0;
    reduced_.ForEachRun(
        terms.begin, terms.end, kBlockLength, [&](const auto& at, int64_t, int64_t count) {
          total +=
              math_.sum(access_.Read(x, start + at[0], reduced_.stride(0), count, scratch), count);
        });
    return total;
  }

  void AddColumns(const void* x, int64_t start, int64_t columns, IndexRange terms,
                  double* totals) const {
    FloatBlock scratch;
    FloatBlock partial;
    for (int64_t first = terms.begin; first < terms.end; first += kRowsInFloat) {
      std::fill_n(partial.values.begin(), columns, 0.0F);
      for (int64_t row = first; row < std::min(first + kRowsInFloat, terms.end); ++row) {
        const int64_t offset = start + reduced_.OffsetsAt(row)[0];
        math_.accumulate(access_.Read(x, offset, kept_.stride(0), columns, scratch),
                         partial.values.data(), columns);
      }
      for (int64_t i = 0; i < columns; ++i) totals[i] += partial.values[i];
    }
  }

  void Write(const double* totals, void* output, int64_t first, int64_t count) const {
    FloatBlock scratch;
    float* out = access_.Destination(output, first, scratch);
    for (int64_t i = 0; i < count; ++i) out[i] = static_cast<float>(totals[i]);
    access_.Commit(out, output, first, count);
  }

  LoopNest<1> kept_;
  LoopNest<1> reduced_;
  FloatAccess access_;
  SumMath math_ = BestSumMath();
  int threads_;
  bool by_columns_;  // Outputs lie closer together in memory than the terms of one do.
};

}  // namespace

void AddSumKernels(int threads, Registry& registry) {
  for (const DType dtype : kArithmeticDTypes) {
    KernelInfo info = CpuVariant(SimdOrigin(kSumSourceHash), "sum", {dtype, dtype}, "sum", threads);
    info.cost = {
        .compute_efficiency = 0.2, .memory_efficiency = 0.8, .call_ns = 30, .piece_ns = 15};
    info.error_bound = ErrorBound(dtype, 2e-6);
    registry.Add({std::move(info), [threads](const CheckedProblem& problem) -> Launch {
                    return SumPlan(problem, ReductionShapeOf(problem), threads);
                  }});
  }
}

}  // namespace kjudge
