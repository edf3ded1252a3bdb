#include "kernels/core/job.h"

#include "absl/strings/str_join.h"
#include "kernels/core/attribute.h"

namespace kjudge {

std::string RequirementsKey(const Requirements& requirements) {
  std::vector<std::string> parts;
  if (requirements.deterministic) parts.emplace_back("deterministic");
  if (requirements.max_error)
    parts.push_back("max_error=" + FormatAttribute(*requirements.max_error));
  if (requirements.max_workspace_bytes) {
    parts.push_back("max_workspace_bytes=" + FormatAttribute(*requirements.max_workspace_bytes));
  }
  return absl::StrJoin(parts, " ");
}

}  // namespace kjudge
