#include "kernels/runtime/found_kernels.h"

#include <set>

#include "kernels/base/text.h"
#include "kernels/core/found_kernel.h"

namespace kjudge {
namespace {

Kernel Configured(const Kernel& listed, const std::string& configuration) {
  return {FoundKernelInfo(listed.info, configuration),
          [prepare = listed.finder.prepare, configuration](const CheckedProblem& problem) {
            return prepare(problem, configuration);
          }};
}

}  // namespace

absl::StatusOr<std::vector<Kernel>> FindKernels(const Kernel& listed,
                                                const CheckedProblem& problem) {
  std::vector<Kernel> found;
  if (!listed.finder.find || ElementCount(problem.output().shape) == 0) return found;
  KJ_ASSIGN_OR_RETURN(const std::vector<std::string> configurations,
                      listed.finder.find(WithFixedLayouts(listed.info, problem)));
  std::set<std::string> seen;
  for (const std::string& configuration : configurations) {
    if (configuration.empty() || !seen.insert(configuration).second) continue;
    found.push_back(Configured(listed, configuration));
    KJ_RETURN_IF_ERROR(CheckName("a found kernel's name", found.back().info.name));
  }
  return found;
}

std::optional<Kernel> ResolveKernel(const Registry& registry, const ImplId& id,
                                    absl::string_view name) {
  if (const Kernel* listed = registry.Find(id)) return *listed;
  for (const Kernel& listed : registry.kernels()) {
    if (listed.finder.prepare && IsFoundBy(listed.info, id, name))
      return Configured(listed, std::string(ConfigurationOf(name)));
  }
  return std::nullopt;
}

}  // namespace kjudge
