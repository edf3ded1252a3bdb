#include <libxsmm.h>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/libxsmm_gemm.source_hash.h"

namespace kjudge {
namespace {

constexpr int64_t kBandRows = 128;

// libxsmm is column-major, so it computes the transposed product: b first.
libxsmm_smmfunction GenerateGemm(const Gemm& gemm, int64_t rows) {
  const auto narrow = [](int64_t value) { return static_cast<libxsmm_blasint>(value); };
  const libxsmm_blasint a_leading = narrow(gemm.a.leading);
  const libxsmm_blasint b_leading = narrow(gemm.b.leading);
  const libxsmm_blasint c_leading = narrow(gemm.n);
  const float one = 1;
  const float zero = 0;
  const int flags = gemm.a.transposed ? LIBXSMM_GEMM_FLAG_TRANS_B : LIBXSMM_GEMM_FLAG_NONE;
  const int prefetch = LIBXSMM_GEMM_PREFETCH_NONE;
  return libxsmm_smmdispatch(narrow(gemm.n), narrow(rows), narrow(gemm.k), &b_leading, &a_leading,
                             &c_leading, &one, &zero, &flags, &prefetch);
}

absl::StatusOr<Launch> LibxsmmLaunch(const CheckedProblem& problem, int threads) {
  const Gemm gemm = GemmOf(problem);
  const int64_t bands =
      std::max(CeilDivide(gemm.m, kBandRows), CeilDivide(threads, gemm.batch.size()));
  const int64_t band_rows =
      CeilDivide(gemm.m, gemm.batch.size() < threads ? RoundUp(bands, threads) : bands);
  libxsmm_smmfunction full = nullptr;
  libxsmm_smmfunction last = nullptr;
  if (gemm.k > 0) {
    full = GenerateGemm(gemm, band_rows);
    last = GenerateGemm(gemm, ((gemm.m - 1) % band_rows) + 1);
    if (full == nullptr || last == nullptr) {
      return absl::UnimplementedError("libxsmm generates no code for this product");
    }
  }
  return GemmLaunch(gemm, threads, band_rows,
                    [=](const float* a, const float* b, float* c, int64_t rows) {
                      (rows == band_rows ? full : last)(b, a, c);
                      return true;
                    });
}

Kernel LibxsmmGemm(absl::string_view algorithm, std::vector<ShapeLimit> limits, CostTerms cost,
                   int threads) {
  KernelInfo info =
      GemmVariant({"libxsmm", kLibxsmmGemmSourceHash, LIBXSMM_CONFIG_VERSION}, algorithm, threads);
  info.layout_limits[1].layout = Layout::kRowMajorMatrix;
  info.shape_limits = std::move(limits);
  // The generated code addresses with 32-bit displacements.
  info.shape_limits.push_back(AtMost("stride", 16'384));
  info.cost = cost;
  return {std::move(info),
          [threads](const CheckedProblem& problem) { return LibxsmmLaunch(problem, threads); }};
}

}  // namespace

// libxsmm neither packs nor blocks for the cache, so it can win only where one side is short.
void AddLibxsmmKernels(int threads, Registry& registry) {
  constexpr CostTerms kInCache{.compute_efficiency = 0.8, .call_ns = 15, .piece_ns = 10};
  constexpr CostTerms kStreaming{
      .compute_efficiency = 0.5, .memory_efficiency = 0.4, .call_ns = 15, .piece_ns = 10};
  registry.Add(LibxsmmGemm("small", {AtMost("m", 128), AtMost("n", 128), AtMost("k", 128)},
                           kInCache, threads));
  registry.Add(LibxsmmGemm(
      "wide", {AtMost("m", 128), AtLeast("n", 129), AtMost("n", 8192), AtMost("k", 8192)},
      kStreaming, threads));
  registry.Add(LibxsmmGemm(
      "deep", {AtMost("m", 128), AtMost("n", 128), AtLeast("k", 129), AtMost("k", 8192)},
      kStreaming, threads));
  registry.Add(LibxsmmGemm("tall", {AtLeast("m", 129), AtMost("n", 256), AtMost("k", 8192)},
                           kStreaming, threads));
}

}  // namespace kjudge
