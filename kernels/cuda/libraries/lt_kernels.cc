#include <algorithm>

#include "kernels/base/text.h"
#include "kernels/cuda/kernel_lists.h"
#include "kernels/cuda/libraries/library_handle.h"
#include "kernels/cuda/libraries/lt_kernels.source_hash.h"
#include "kernels/cuda/libraries/lt_product.h"

namespace kjudge {
namespace {

// A configuration is of a plan's first call, which is its largest. Any remainders take the
// heuristics' first choice.
class LtKernel {
 public:
  using Library = LibraryHandle<cublasLtHandle_t>;

  LtKernel(std::shared_ptr<Library> library, Precision precision)
      : library_(std::move(library)), precision_(precision) {}

  absl::StatusOr<std::vector<std::string>> Find(const CheckedProblem& problem) const {
    KJ_ASSIGN_OR_RETURN(const GemmPlan plan, Plan(problem));
    std::vector<std::string> configurations;
    if (plan.parts.empty()) return configurations;
    KJ_ASSIGN_OR_RETURN(const std::vector<LtAlgorithm> offered, Offered(plan.parts[0].call));
    for (const LtAlgorithm& algorithm : offered) configurations.push_back(algorithm.configuration);
    return configurations;
  }

  // An empty configuration stands for the heuristics' first choice.
  absl::StatusOr<Launch> Prepare(const CheckedProblem& problem, std::string configuration) const {
    const CudaContext& context = library_->context();
    KJ_ASSIGN_OR_RETURN(const GemmPlan plan, Plan(problem));
    KJ_ASSIGN_OR_RETURN(Launch launch,
                        PrepareGemmLaunch(context, problem, plan, [&](const GemmCall& call) {
                          return Routine(call, std::exchange(configuration, ""));
                        }));
    return WithAlignedOutput(context, problem, std::move(launch));
  }

 private:
  static absl::StatusOr<GemmPlan> Plan(const CheckedProblem& problem) {
    return PlanGemm(problem, {.can_add_bias = true});
  }

  absl::StatusOr<std::vector<LtAlgorithm>> Offered(const GemmCall& call) const {
    return library_->Use(
        [&](cublasLtHandle_t handle) { return LtProduct{call, precision_}.Algorithms(handle); });
  }

  // Only what the heuristics offer for this very call is known to suit its sizes and alignment, so
  // the configuration is looked for among that, and never built from its numbers.
  absl::StatusOr<GemmRoutine> Routine(const GemmCall& call,
                                      const std::string& configuration) const {
    KJ_ASSIGN_OR_RETURN(const std::vector<LtAlgorithm> offered, Offered(call));
    const auto chosen = configuration.empty() ? offered.begin()
                                              : std::ranges::find(offered, configuration,
                                                                  &LtAlgorithm::configuration);
    if (chosen == offered.end()) {
      return Error(absl::StatusCode::kUnimplemented, "cuBLASLt does not offer ",
                   Quoted(configuration), " for this problem");
    }
    return [library = library_, product = LtProduct{call, precision_},
            algorithm = *chosen](const GemmOperands& at) -> absl::Status {
      return library->UseWithWorkspace(algorithm.workspace_bytes, at.stream,
                                       [&](cublasLtHandle_t handle, void* workspace) {
                                         return product.Multiply(handle, algorithm, at, workspace);
                                       });
    };
  }

  std::shared_ptr<Library> library_;
  Precision precision_;
};

KernelInfo LtKernelInfo(const CublasVariant& variant) {
  KernelInfo info = CublasKernelInfo(kLtKernelsSourceHash, "lt", variant);
  if (variant.signature.has_bias()) info.layout_limits.push_back({2, Layout::kContiguous});
  // An algorithm is chosen for an alignment before any pointer is known.
  for (LayoutLimit& limit : info.layout_limits) limit.align_bytes = kLibraryAlignment;
  return info;
}

}  // namespace

void AddCublasLtKernels(const CudaContext& context, Registry& registry) {
  const auto library = std::make_shared<LtKernel::Library>(
      context,
      [](cublasLtHandle_t& handle) { return CheckCublas(cublasLtCreate(&handle), "start"); },
      cublasLtDestroy);
  for (const CublasVariant& variant : CublasVariants()) {
    const LtKernel kernel(library, variant.precision);
    registry.Add(
        {LtKernelInfo(variant),
         [kernel](const CheckedProblem& problem) { return kernel.Prepare(problem, ""); },
         {std::bind_front(&LtKernel::Find, kernel), std::bind_front(&LtKernel::Prepare, kernel)}});
  }
}

}  // namespace kjudge
