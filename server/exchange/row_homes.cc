#include "server/exchange/row_homes.h"

#include <set>

#include "absl/strings/match.h"
#include "kernels/base/limits.h"
#include "kernels/base/text.h"
#include "server/records/imported_class.h"

namespace kjudge {

absl::StatusOr<RowHomes> RowHomes::For(const ForeignFile& file, std::string given_class,
                                       ImportedClasses& classes) {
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
  RowHomes homes(file, std::move(given_class), classes);
  homes.overrides_ = !homes.given_class_.empty() && named.size() == 1 && !some_name_none;
  for (const ForeignFile::Variant& variant : file.variants()) {
    if (!variant.backend.empty()) homes.backends_[homes.ClassNameOf(variant)] = variant.backend;
  }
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
  if (const auto stated = backends_.find(name); stated != backends_.end())
    likely_backend = stated->second;
  return ImportedClass(name.empty() ? "unnamed" : name, variant.backend, likely_backend,
                       imported_->known());
}

const std::optional<RowHome>& RowHomes::OwnKernel(const ForeignFile::Row& row) {
  const auto [at, added] = own_.try_emplace(SignatureOf(row));
  if (!added) return at->second;
  const ForeignFile::Variant& variant = file_->variants()[row.variant];
  const std::string& name = ClassNameOf(variant);
  if (IsImportedClass(name) || !absl::StrContains(name, '/')) return at->second;
  const auto& [number, op, dtypes] = at->first;
  if (const ImplId* own = imported_->FindOwn(name, op, dtypes, variant.name, variant.revision))
    at->second = {name, *own};
  return at->second;
}

const RowHome& RowHomes::Declare(const ForeignFile::Row& row) {
  const auto [at, added] = declared_.try_emplace(SignatureOf(row));
  if (!added) return at->second;
  const ForeignFile::Variant& variant = file_->variants()[row.variant];
  const ForeignFile::KeyedProblem& problem = file_->problems()[row.problem];
  const auto [named, is_new] = classes_.try_emplace({ClassNameOf(variant), variant.backend});
  if (is_new) named->second = ClassOf(variant, problem.backend);
  ImportedKernels& kernels = imported_->KernelsOf(named->second);
  return at->second = {kernels.class_name(),
                       kernels.Declare(problem.op, problem.dtypes, variant.name, variant.revision)};
}

}  // namespace kjudge
