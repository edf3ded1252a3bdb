#include <blis.h>
#include <libxsmm.h>
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include "tests/bench/baselines.h"

namespace kjudge {
namespace {

// Dense f32 factors of equal batch shape, each plain or transposed.
struct DenseProduct {
  int batch, m, n, k;
  bool a_transposed, b_transposed;
  float* a;
  float* b;
  float* c;

  int lda() const { return a_transposed ? m : k; }
  int ldb() const { return b_transposed ? k : n; }
};

std::optional<DenseProduct> DenseProductOf(const BaselineOperands& operands) {
  const CheckedProblem& problem = operands.problem;
  if (problem.op() != "matmul" || problem.dtypes() != DTypes(3, DType::kF32) ||
      problem.inference().flops == 0)
    return std::nullopt;
  const Operand& a = problem.inputs()[0];
  const Operand& b = problem.inputs()[1];
  const size_t rank = a.shape.size();
  if (rank < 2 || b.shape.size() != rank ||
      !std::equal(a.shape.begin(), a.shape.end() - 2, b.shape.begin()))
    return std::nullopt;
  for (const Operand& factor : problem.inputs()) {
    if (factor != Operand::Contiguous(DType::kF32, factor.shape) &&
        factor != Operand::Transposed(DType::kF32, factor.shape))
      return std::nullopt;
  }
  const auto input = [&](int i) {
    return static_cast<float*>(const_cast<void*>(operands.inputs[i]));
  };
  return DenseProduct{static_cast<int>(problem.inference().pieces),
                      static_cast<int>(a.shape[rank - 2]),
                      static_cast<int>(b.shape.back()),
                      static_cast<int>(a.shape.back()),
                      !IsContiguous(a),
                      !IsContiguous(b),
                      input(0),
                      input(1),
                      static_cast<float*>(operands.output)};
}

// With the library's own threads, and with the batch spread over threads.
template <typename Multiply>
void AddLibrary(const std::string& name, const DenseProduct& p, int threads, bool has_threads,
                Multiply multiply, std::vector<Baseline>& baselines) {
  const auto one = [p, multiply](int64_t i, int inner) {
    multiply(p.a + (i * p.m * p.k), p.b + (i * p.k * p.n), p.c + (i * p.m * p.n), inner);
  };
  if (threads == 1 || has_threads) {
    baselines.push_back({absl::StrCat(name, " t", threads), [=] {
                           for (int i = 0; i < p.batch; ++i) one(i, threads);
                         }});
  }
  if (threads == 1 || p.batch == 1) return;
  baselines.push_back({absl::StrCat(name, " batch t", threads), [=] {
#pragma omp parallel for num_threads(threads)
                         for (int i = 0; i < p.batch; ++i) one(i, 1);
                       }});
}

libxsmm_smmfunction LibxsmmFor(const DenseProduct& p) {
  constexpr int kLongest = 16'384;
  if (p.b_transposed || std::max({p.m, p.n, p.k}) > kLongest) return nullptr;
  const libxsmm_blasint lda = p.lda();
  const float one = 1;
  const float zero = 0;
  const int flags = p.a_transposed ? LIBXSMM_GEMM_FLAG_TRANS_B : LIBXSMM_GEMM_FLAG_NONE;
  const int prefetch = LIBXSMM_GEMM_PREFETCH_NONE;
  return libxsmm_smmdispatch(p.n, p.m, p.k, &p.n, &lda, &p.n, &one, &zero, &flags, &prefetch);
}

}  // namespace

void AddGemmBaselines(const BaselineOperands& operands, int threads,
                      std::vector<Baseline>& baselines) {
  const std::optional<DenseProduct> product = DenseProductOf(operands);
  if (!product) return;
  const DenseProduct p = *product;
  AddLibrary(
      "onednn", p, threads, true,
      [p](float* a, float* b, float* c, int inner) {
        omp_set_num_threads(inner);
        dnnl_sgemm(p.a_transposed ? 'T' : 'N', p.b_transposed ? 'T' : 'N', p.m, p.n, p.k, 1, a,
                   p.lda(), b, p.ldb(), 0, c, p.n);
      },
      baselines);
  AddLibrary(
      "blis", p, threads, true,
      [p](float* a, float* b, float* c, int inner) {
        rntm_t runtime;
        bli_rntm_init(&runtime);
        bli_rntm_set_num_threads(inner, &runtime);
        float one = 1;
        float zero = 0;
        bli_sgemm_ex(p.a_transposed ? BLIS_TRANSPOSE : BLIS_NO_TRANSPOSE,
                     p.b_transposed ? BLIS_TRANSPOSE : BLIS_NO_TRANSPOSE, p.m, p.n, p.k, &one, a,
                     p.lda(), 1, b, p.ldb(), 1, &zero, c, p.n, 1, nullptr, &runtime);
      },
      baselines);
  if (p.m == 1) {
    AddLibrary(
        "blis gemv", p, threads, false,
        [p](float* a, float* b, float* c, int) {
          float one = 1;
          float zero = 0;
          bli_sgemv(BLIS_NO_TRANSPOSE, BLIS_NO_CONJUGATE, p.n, p.k, &one, b,
                    p.b_transposed ? p.k : 1, p.b_transposed ? 1 : p.n, a, 1, &zero, c, 1);
        },
        baselines);
  }
  if (const libxsmm_smmfunction generated = LibxsmmFor(p)) {
    AddLibrary(
        "libxsmm", p, threads, false,
        [generated](float* a, float* b, float* c, int) { generated(b, a, c); }, baselines);
  }
}

}  // namespace kjudge
