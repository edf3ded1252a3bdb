#include "kernels/cpu/onednn.h"
#include "kernels/cpu/onednn_bf16.source_hash.h"
#include "kernels/cpu/simd/pair_math.h"
#include "kernels/cpu/variant.h"
#include "kernels/runtime/products.h"

namespace kjudge {
namespace {

// The library's bf16 product, which uses AMX where the CPU has it.
class OneDnnBf16Plan {
 public:
  explicit OneDnnBf16Plan(const CheckedProblem& problem)
      : gemm_(GemmOf(problem)),
        a_(LayoutOf(gemm_.m, gemm_.k, gemm_.a)),
        b_(LayoutOf(gemm_.k, gemm_.n, gemm_.b)),
        c_(LayoutOf(gemm_.m, gemm_.n, {.leading = gemm_.n})) {
    const dnnl::matmul::primitive_desc chosen({a_, b_, c_}, WithOwnScratch(), engine_);
    multiply_ = dnnl::matmul(chosen);
    scratch_ = chosen.scratchpad_desc();
  }

  void Run(const KernelArguments& arguments, std::byte* workspace) const {
    dnnl::stream stream(engine_);
    // The library takes its inputs as non-const, and does not write them.
    const auto wrap = [this](const dnnl::memory::desc& layout, const void* data, int64_t offset) {
      return dnnl::memory(layout, engine_, const_cast<void*>(Advance(data, 2 * offset)));
    };
    for (int64_t matrix = 0; matrix < gemm_.batch.size(); ++matrix) {
      const auto offsets = gemm_.batch.OffsetsAt(matrix);
      multiply_.execute(stream,
                        {{DNNL_ARG_SRC, wrap(a_, arguments.inputs[0], offsets[0])},
                         {DNNL_ARG_WEIGHTS, wrap(b_, arguments.inputs[1], offsets[1])},
                         {DNNL_ARG_DST, wrap(c_, arguments.output, matrix * gemm_.m * gemm_.n)},
                         {DNNL_ARG_SCRATCHPAD, wrap(scratch_, workspace, 0)}});
    }
  }

  int64_t workspace_bytes() const { return static_cast<int64_t>(scratch_.get_size()); }

 private:
  static dnnl::memory::desc LayoutOf(int64_t rows, int64_t columns, const BlasMatrix& matrix) {
    return {{rows, columns},
            dnnl::memory::data_type::bf16,
            {matrix.row_stride(), matrix.column_stride()}};
  }

  Gemm gemm_;
  dnnl::memory::desc a_;
  dnnl::memory::desc b_;
  dnnl::memory::desc c_;
  dnnl::memory::desc scratch_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::matmul multiply_;
};

}  // namespace

void AddOneDnnBf16Kernels(int threads, Registry& registry) {
  if (!MultipliesPairsOf(DType::kBF16)) return;
  KernelInfo info = CpuVariant(OneDnnOrigin(kOnednnBf16SourceHash), "matmul",
                               DTypes(3, DType::kBF16), "bf16", threads);
  info.shape_limits = {AtLeast("m", 2), AtLeast("n", 2), AtLeast("k", 2)};
  info.layout_limits = {{0, Layout::kBlasMatrix}, {1, Layout::kBlasMatrix}};
  info.cost = {.compute_efficiency = 1, .memory_efficiency = 0.4, .piece_ns = 5000};
  info.workspace_bytes = kOneDnnWorkspaceBytes;
  info.error_bound = ErrorBound(DType::kBF16, kProductRoundings);
  registry.Add({std::move(info), [=](const CheckedProblem& problem) {
                  return OneDnnLaunch<OneDnnBf16Plan>(problem, threads);
                }});
}

}  // namespace kjudge
