#include "kernels/vulkan/variant.h"

#include "kernels/base/hash.h"

namespace kjudge::vulkan {

void KernelTable::Add(Variant variant) {
  if (!variant.program.Fits(traits())) return;
  // The SPIR-V stands for the shader's source, its includes and its compiler, and holds no path.
  const std::span<const uint32_t> code = variant.program.shader->For(traits());
  const Origin origin{"glsl", StableHash(code.data(), code.size_bytes(), source_hash_)};
  KernelInfo info = VariantInfo("vulkan", origin, variant.op, variant.dtypes, variant.name);
  info.shape_limits = std::move(variant.shape_limits);
  info.layout_limits = std::move(variant.layout_limits);
  info.error_bound = variant.error_bound;
  info.workspace_bytes = variant.uses_scratch ? traits().scratch_bytes : 0;
  const Efficiency& share = traits().software ? variant.in_software : variant.on_gpu;
  info.cost = {.compute_efficiency = share.compute,
               .memory_efficiency = share.memory,
               .call_ns = traits().software ? 60'000.0 : 5'000.0};
  registry_.Add(
      {std::move(info),
       [&context = context_, program = std::move(variant.program),
        plan = std::move(variant.plan)](const CheckedProblem& problem) -> absl::StatusOr<Launch> {
         KJ_ASSIGN_OR_RETURN(std::vector<Pass> passes, plan(problem));
         return LaunchOf(context, program, problem.inputs(), problem.output(), std::move(passes));
       }});
}

}  // namespace kjudge::vulkan
