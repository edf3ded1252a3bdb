#include "kernels/cpu/copy.source_hash.h"
#include "kernels/cpu/strided_copy.h"
#include "kernels/cpu/variant.h"

namespace kjudge {
namespace {

Kernel CopyKernel(DType dtype, int threads) {
  KernelInfo info =
      CpuVariant(SimdOrigin(kCopySourceHash), "copy", {dtype, dtype}, "copy", threads);
  info.cost = {.call_ns = 20, .piece_ns = 12};
  return {std::move(info), [threads](const CheckedProblem& problem) -> Launch {
            return [threads,
                    copy = StridedCopy(problem.inputs()[0])](const KernelArguments& arguments) {
              copy.Run(arguments.inputs[0], arguments.output, threads);
              return absl::OkStatus();
            };
          }};
}

}  // namespace

void AddCopyKernels(int threads, Registry& registry) {
  for (const DType dtype :
       {DType::kF64, DType::kF32, DType::kF16, DType::kBF16, DType::kI64, DType::kI32, DType::kI16,
        DType::kI8, DType::kU32, DType::kU8, DType::kBool}) {
    registry.Add(CopyKernel(dtype, threads));
  }
}

}  // namespace kjudge
