#include "kernels/core/impl_id.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_replace.h"
#include "kernels/base/hash.h"

namespace kjudge {

ImplClass Classify(const ImplId& id) {
  constexpr std::array<absl::string_view, 9> kVendors = {
      "cublas", "cudnn", "cutlass", "rocblas", "mkl", "aocl", "onednn", "blis", "libxsmm"};
  if (id.kernel_source == "baracuda") return ImplClass::kBaracuda;
  return std::ranges::count(kVendors, absl::string_view(id.kernel_source)) > 0 ? ImplClass::kVendor
                                                                               : ImplClass::kNative;
}

absl::string_view NameOf(ImplClass impl_class) {
  constexpr std::array<absl::string_view, 3> kNames = {"baracuda", "vendor", "native"};
  return kNames.at(static_cast<size_t>(impl_class));
}

uint64_t RevisionHash(uint64_t source_hash, absl::string_view variant,
                      absl::string_view library_version) {
  return std::max<uint64_t>(StableHash(library_version, StableHash(variant, source_hash)), 1);
}

std::string FormatRevision(uint64_t revision_hash) {
  return absl::StrCat(absl::Hex(revision_hash, absl::kZeroPad16));
}

std::string FormatImplId(const ImplId& id) {
  return absl::StrCat(id.backend, "/", id.op, "/",
                      absl::StrReplaceAll(FormatDTypes(id.dtypes), {{" ", ","}}), "/",
                      id.kernel_source, "/", FormatRevision(id.kernel_revision_hash));
}

}  // namespace kjudge
