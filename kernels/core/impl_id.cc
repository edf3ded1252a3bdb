#include "kernels/core/impl_id.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "kernels/base/hash.h"
#include "kernels/base/text.h"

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

absl::StatusOr<ImplId> ParseImplId(absl::string_view text) {
  const std::vector<std::string> fields = absl::StrSplit(text, '/');
  uint64_t hash = 0;
  if (fields.size() != 5 || fields[4].size() != 16 || !absl::SimpleHexAtoi(fields[4], &hash)) {
    return Invalid(Quoted(text), " is not an ImplId such as ",
                   "cpu/matmul/f32,f32,f32/blis/9f2c41d07ab35e16");
  }
  ImplId id{fields[0], fields[1], {}, fields[3], hash};
  for (const absl::string_view name : absl::StrSplit(fields[2], ',')) {
    KJ_ASSIGN_OR_RETURN(id.dtypes.emplace_back(), ParseDType(name));
  }
  return id;
}

}  // namespace kjudge
