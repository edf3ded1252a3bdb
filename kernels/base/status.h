#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define KJ_RETURN_IF_ERROR(expression)                          \
  if (absl::Status kj_status = (expression); !kj_status.ok()) { \
    return kj_status;                                           \
  }

#define KJ_CONCAT_EXPANDED(a, b) a##b
#define KJ_CONCAT(a, b) KJ_CONCAT_EXPANDED(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define KJ_ASSIGN_OR_RETURN_VIA(holder, target, expression) \
  auto holder = (expression);                               \
  if (!holder.ok()) return std::move(holder).status();      \
  target = *std::move(holder)
// NOLINTEND(bugprone-macro-parentheses)
#define KJ_ASSIGN_OR_RETURN(target, expression) \
  KJ_ASSIGN_OR_RETURN_VIA(KJ_CONCAT(kj_result_, __COUNTER__), target, expression)

namespace kjudge {

template <typename... Parts>
absl::Status Error(absl::StatusCode code, const Parts&... parts) {
  return absl::Status(code, absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return Error(absl::StatusCode::kInvalidArgument, parts...);
}

// Says where an error happened, keeping its code.
template <typename... Parts>
absl::Status Located(const absl::Status& status, const Parts&... where) {
  return status.ok() ? status : Error(status.code(), where..., ": ", status.message());
}

}  // namespace kjudge
