#include "server/exchange/imported_classes.h"

#include <set>

#include "absl/strings/match.h"
#include "kernels/base/limits.h"

namespace kjudge {

ImportedClasses::ImportedClasses(const Ledger& ledger, std::vector<SharedCatalogue> exported)
    : ledger_(ledger), exported_(std::move(exported)) {
  const Ledger::View view = ledger_.Read();
  for (const auto& [name, catalogue] : StoredClasses(view.index))
    known_.emplace(name, catalogue->device_class());
  for (const SharedCatalogue& catalogue : exported_)
    known_.emplace(catalogue->class_name(), catalogue->device_class());
}

std::vector<SharedCatalogue> ImportedClasses::CataloguesOf(const std::string& device_class) const {
  std::vector<SharedCatalogue> catalogues = CataloguesOfClass(device_class, ledger_.Read().index);
  for (const SharedCatalogue& catalogue : exported_) {
    if (catalogue->class_name() == device_class) catalogues.push_back(catalogue);
  }
  return catalogues;
}

ImportedKernels& ImportedClasses::KernelsOf(const DeviceClass& device_class) {
  const std::string name = device_class.Name();
  if (const auto found = kernels_.find(name); found != kernels_.end()) return found->second;
  known_.emplace(name, device_class);
  return kernels_.try_emplace(name, device_class, CataloguesOf(name)).first->second;
}

const ImplId* ImportedClasses::FindOwn(const std::string& device_class, const std::string& op,
                                       const DTypes& dtypes, const std::string& name,
                                       const std::string& revision) {
  const auto [of_class, added] = own_.try_emplace(device_class);
  if (added) {
    for (const SharedCatalogue& catalogue : CataloguesOf(device_class)) {
      for (const KernelInfo& kernel : catalogue->kernels())
        of_class->second.insert({{kernel.id.op, kernel.id.dtypes, kernel.name}, kernel.id});
    }
  }
  for (auto [at, end] = of_class->second.equal_range({op, dtypes, name}); at != end; ++at) {
    if (revision.empty() ||
        absl::EqualsIgnoreCase(revision, FormatRevision(at->second.kernel_revision_hash)))
      return &at->second;
  }
  return nullptr;
}

absl::StatusOr<std::vector<Change>> ImportedClasses::Declarations() const {
  const Ledger::View view = ledger_.Read();
  const Index& index = view.index;
  std::vector<Change> changes;
  size_t classes = index.classes().size();
  for (const auto& [name, kernels] : kernels_) {
    if (!index.classes().contains(name) && ++classes > kMaxDeviceClasses)
      return Invalid("the store would pass its limit of ", kMaxDeviceClasses, " device classes");
    KJ_RETURN_IF_ERROR(kernels.AddChanges(index, changes));
  }
  std::set<std::string> new_ops;
  for (const Change& change : changes) {
    const auto* stored = std::get_if<StoredDeclaration>(&change.fact);
    if (stored != nullptr && !index.sharing().ops().contains(stored->declaration.op))
      new_ops.insert(stored->declaration.op);
  }
  if (index.sharing().ops().size() + new_ops.size() > kMaxExternalOps)
    return Invalid("the store would pass its limit of ", kMaxExternalOps, " external ops");
  return changes;
}

}  // namespace kjudge
