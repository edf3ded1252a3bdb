#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "judge_store/ledger.h"
#include "server/exchange/imported_kernels.h"

namespace kjudge {

// The classes and kernels that the files of one import name, beside those that the store has.
class ImportedClasses {
 public:
  // `exported` are the catalogues that the import's exports bring.
  ImportedClasses(const Ledger& ledger, std::vector<SharedCatalogue> exported);

  // By name: the store's, and those that this import has added so far.
  const std::map<std::string, DeviceClass>& known() const { return known_; }
  ImportedKernels& KernelsOf(const DeviceClass& device_class);
  // A kernel of one of the cluster's own classes, or null. An empty revision stands for any.
  const ImplId* FindOwn(const std::string& device_class, const std::string& op,
                        const DTypes& dtypes, const std::string& name, const std::string& revision);

  // What stores the declared kernels, if the store has room for them.
  absl::StatusOr<std::vector<Change>> Declarations() const;

 private:
  using KernelsByName = std::multimap<std::tuple<std::string, DTypes, std::string>, ImplId>;

  std::vector<SharedCatalogue> CataloguesOf(const std::string& device_class) const;

  const Ledger& ledger_;
  std::vector<SharedCatalogue> exported_;
  std::map<std::string, DeviceClass> known_;
  std::map<std::string, ImportedKernels> kernels_;
  std::map<std::string, KernelsByName> own_;
};

}  // namespace kjudge
