#include "kernels/core/declaration.h"

#include <map>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "kernels/base/limits.h"
#include "kernels/base/status.h"
#include "kernels/base/text.h"
#include "kernels/core/measurement.h"

namespace kjudge {

absl::StatusOr<Catalogue> CatalogueOf(const Declaration& declaration,
                                      std::span<const std::string> excluded) {
  const std::string& op = declaration.op;
  if (declaration.variants.size() > kMaxVariantsPerOp) {
    return Invalid(op, " has ", declaration.variants.size(), " variants, above the limit of ",
                   kMaxVariantsPerOp);
  }
  const bool imported = declaration.source == kImportSource;
  absl::flat_hash_set<std::string> left_out(excluded.begin(), excluded.end());
  absl::flat_hash_set<std::string> names;
  std::vector<KernelInfo> kernels;
  for (const DeclaredVariant& variant : declaration.variants) {
    if (!names.insert(variant.name).second && !imported) {
      return Invalid(op, " has two variants named ", Quoted(variant.name));
    }
    if (left_out.erase(variant.name) > 0) continue;
    const uint64_t hash =
        imported ? variant.revision
                 : RevisionHash(variant.revision, variant.name, absl::StrCat(declaration.threads));
    kernels.push_back(
        {.id = {declaration.device_class.backend, op, declaration.dtypes, declaration.source, hash},
         .name = variant.name,
         .bit_stable = false});
  }
  if (!left_out.empty()) {
    return Invalid(op, " excludes ", Quoted(*left_out.begin()), ", which it does not declare");
  }
  if (kernels.empty()) return Invalid(op, " needs at least one variant");
  return Catalogue::From(declaration.device_class, {}, std::move(kernels));
}

std::string DescribeDifference(std::span<const DeclaredVariant> expected,
                               std::span<const DeclaredVariant> ours) {
  constexpr size_t kShown = 4;
  std::map<std::string, uint64_t> unmatched;
  for (const DeclaredVariant& variant : expected) unmatched[variant.name] = variant.revision;
  std::vector<std::string> parts;
  for (const DeclaredVariant& variant : ours) {
    const auto match = unmatched.extract(variant.name);
    if (match.empty()) {
      parts.push_back(variant.name + " is new");
    } else if (match.mapped() != variant.revision) {
      parts.push_back(absl::StrCat(variant.name, " has revision ", FormatRevision(variant.revision),
                                   ", not ", FormatRevision(match.mapped())));
    }
  }
  for (const auto& [name, revision] : unmatched) parts.push_back(name + " is missing");
  if (parts.size() > kShown) {
    parts[kShown] = absl::StrCat("and ", parts.size() - kShown, " more");
    parts.resize(kShown + 1);
  }
  return absl::StrJoin(parts, "; ");
}

}  // namespace kjudge
