#include "server/exchange/row_homes.h"

#include <set>

#include "absl/strings/str_join.h"
#include "kernels/base/limits.h"
#include "kernels/base/text.h"
#include "server/records/imported_class.h"
#include "server/records/stored_classes.h"

namespace kjudge {

absl::StatusOr<RowHomes> RowHomes::For(const ForeignFile& file, std::string given_class,
                                       const Ledger& ledger) {
  if (!given_class.empty()) KJ_RETURN_IF_ERROR(CheckClassName(given_class));
  std::set<std::string> named;
  std::set<std::pair<std::string, std::string>> with_backends;
  for (const ForeignFile::Variant& variant : file.variants()) {
    named.insert(variant.device_class);
    with_backends.emplace(variant.device_class, variant.backend);
  }
  const bool some_name_none = named.erase("") > 0;
  if (with_backends.size() > kMaxDeviceClasses)
    return Invalid("it names more device classes than the limit of ", kMaxDeviceClasses);
  if (named.size() > 1 && !some_name_none && !given_class.empty()) {
    return Invalid("it names several device classes, such as ", Quoted(*named.begin()), " and ",
                   Quoted(*named.rbegin()), ", which --device-class would mix; leave that out");
  }
  RowHomes homes(file, std::move(given_class), ledger);
  homes.overrides_ = !homes.given_class_.empty() && named.size() == 1 && !some_name_none;
  return homes;
}

RowHomes::Signature RowHomes::SignatureOf(const ForeignFile::Row& row) const {
  const ForeignFile::KeyedProblem& problem = file_->problems()[row.problem];
  return {row.variant, problem.op, problem.dtypes};
}

const std::string& RowHomes::ClassNameOf(const ForeignFile::Variant& variant) const {
  return overrides_ || variant.device_class.empty() ? given_class_ : variant.device_class;
}

DeviceClass RowHomes::ClassOf(const ForeignFile::Variant& variant,
                              const std::string& residence) const {
  const std::string& name = ClassNameOf(variant);
  std::string likely_backend = residence;
  if (!file_->validators.empty()) {
    DeviceClass validated = TunableClass(file_->validators);
    if (name.empty()) return validated;
    likely_backend = validated.backend;
  }
  // A column that is filled in only here and there must not split the class.
  for (const ForeignFile::Variant& other : file_->variants()) {
    if (!other.backend.empty() && ClassNameOf(other) == name) likely_backend = other.backend;
  }
  return ImportedClass(name.empty() ? "unnamed" : name, variant.backend, likely_backend,
                       ledger_->Read().index);
}

const std::optional<RowHome>& RowHomes::OwnKernel(const ForeignFile::Row& row) {
  const auto [at, added] = own_.try_emplace(SignatureOf(row));
  const ForeignFile::Variant& variant = file_->variants()[row.variant];
  const std::string& name = ClassNameOf(variant);
  if (!added || IsImportedClass(name) || !absl::StrContains(name, '/')) return at->second;
  const auto& [number, op, dtypes] = at->first;
  const Ledger::View view = ledger_->Read();
  for (const SharedCatalogue& catalogue : CataloguesOfClass(name, view.index)) {
    for (const KernelInfo& kernel : catalogue->KernelsFor(op, dtypes)) {
      const std::string revision = FormatRevision(kernel.id.kernel_revision_hash);
      if (!at->second && kernel.name == variant.name &&
          (variant.revision.empty() || absl::EqualsIgnoreCase(variant.revision, revision)))
        at->second = {name, kernel.id};
    }
  }
  return at->second;
}

const RowHome& RowHomes::Declare(const ForeignFile::Row& row) {
  const auto [at, added] = declared_.try_emplace(SignatureOf(row));
  if (!added) return at->second;
  const ForeignFile::Variant& variant = file_->variants()[row.variant];
  const ForeignFile::KeyedProblem& problem = file_->problems()[row.problem];
  const auto [named, is_new] = classes_.try_emplace({ClassNameOf(variant), variant.backend});
  if (is_new) named->second = ClassOf(variant, problem.backend);
  const DeviceClass& device_class = named->second;
  ImportedKernels& kernels =
      kernels_.try_emplace(device_class.Name(), device_class, ledger_->Read().index).first->second;
  return at->second = {kernels.class_name(),
                       kernels.Declare(problem.op, problem.dtypes, variant.name, variant.revision)};
}

absl::StatusOr<std::vector<Change>> RowHomes::Declarations() const {
  const Ledger::View view = ledger_->Read();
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
