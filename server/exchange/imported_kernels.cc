#include "server/exchange/imported_kernels.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "kernels/base/hash.h"
#include "kernels/base/limits.h"
#include "kernels/core/ops/external.h"

namespace kjudge {

ImportedKernels::ImportedKernels(DeviceClass device_class,
                                 const std::vector<SharedCatalogue>& known)
    : device_class_(std::move(device_class)), class_name_(device_class_.Name()) {
  for (const SharedCatalogue& catalogue : known) {
    for (const KernelInfo& kernel : catalogue->kernels()) Add(kernel.id, kernel.name);
  }
}

ImportedKernels::Group& ImportedKernels::Add(const ImplId& kernel, const std::string& name) {
  Group& group = groups_[{kernel.op, kernel.dtypes}];
  if (group.names.emplace(kernel.kernel_revision_hash, name).second)
    group.variants.push_back({name, kernel.kernel_revision_hash});
  return group;
}

ImplId ImportedKernels::Declare(const std::string& op, const DTypes& dtypes,
                                const std::string& name, const std::string& revision) {
  // A hash that an export wrote is kept, unless another kernel has it.
  uint64_t hash = 0;
  const bool is_hash = revision.size() == 16 && absl::SimpleHexAtoi(revision, &hash) && hash != 0;
  const auto& names = groups_[{op, dtypes}].names;
  const auto owner = names.find(hash);
  if (!is_hash || (owner != names.end() && owner->second != name))
    hash = RevisionHash(StableHash(revision), name, "");
  ImplId kernel{device_class_.backend, op, dtypes, std::string(kImportSource), hash};
  Add(kernel, name).wanted = true;
  return kernel;
}

absl::Status ImportedKernels::AddDeclaration(const Declaration& declaration, const Index& index,
                                             std::vector<Change>& changes) const {
  KJ_ASSIGN_OR_RETURN(Catalogue catalogue, CatalogueOf(declaration));
  const std::span<const StoredDeclaration> known = index.sharing().DeclarationsOf(declaration.op);
  if (std::ranges::count(known, catalogue.id(), &StoredDeclaration::id) > 0)
    return absl::OkStatus();
  size_t others = 0;
  for (const StoredDeclaration& stored : known) {
    if (stored.catalogue->class_name() == class_name_ &&
        stored.declaration.dtypes == declaration.dtypes) {
      changes.push_back({stored, /*erase=*/true});
    } else {
      ++others;
    }
  }
  if (others >= kMaxDeclarationsPerOp)
    return Invalid(declaration.op, " is at its limit of ", kMaxDeclarationsPerOp, " declarations");
  const uint64_t id = catalogue.id();
  changes.push_back({StoredDeclaration{declaration, id,
                                       std::make_shared<const Catalogue>(std::move(catalogue))}});
  return absl::OkStatus();
}

absl::Status ImportedKernels::AddChanges(const Index& index, std::vector<Change>& changes) const {
  std::vector<KernelInfo> built_in;
  for (const auto& [signature, group] : groups_) {
    const auto& [op, dtypes] = signature;
    const Declaration declaration{device_class_, op, dtypes, std::string(kImportSource), 0,
                                  group.variants};
    if (!IsExternalOp(op)) {
      KJ_ASSIGN_OR_RETURN(const Catalogue part, CatalogueOf(declaration));
      built_in.insert(built_in.end(), part.kernels().begin(), part.kernels().end());
    } else if (group.wanted) {
      KJ_RETURN_IF_ERROR(AddDeclaration(declaration, index, changes));
    }
  }
  if (built_in.empty()) return absl::OkStatus();
  KJ_ASSIGN_OR_RETURN(Catalogue whole, Catalogue::From(device_class_, {}, std::move(built_in)));
  if (index.FindCatalogue(class_name_, whole.id()) != nullptr) return absl::OkStatus();
  if (const auto known = index.classes().find(class_name_); known != index.classes().end()) {
    for (const StoredCatalogue& stored : known->second.catalogues)
      changes.push_back({stored, /*erase=*/true});
  }
  changes.push_back({StoredCatalogue::Of(std::make_shared<const Catalogue>(std::move(whole)),
                                         /*from_worker=*/false)});
  return absl::OkStatus();
}

}  // namespace kjudge
