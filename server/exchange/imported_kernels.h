#pragma once

#include <map>
#include <string>
#include <vector>

#include "judge_store/index.h"
#include "server/records/stored_classes.h"

namespace kjudge {

// The kernels that imports have declared for one class, and those that one more import adds.
class ImportedKernels {
 public:
  // With the class's catalogues.
  ImportedKernels(DeviceClass device_class, const std::vector<SharedCatalogue>& known);

  const std::string& class_name() const { return class_name_; }

  // The same name and revision give the same kernel in every import.
  ImplId Declare(const std::string& op, const DTypes& dtypes, const std::string& name,
                 const std::string& revision);

  // A catalogue for the built-in ops and a declaration for each external one, in place of the
  // stored ones that they extend.
  absl::Status AddChanges(const Index& index, std::vector<Change>& changes) const;

 private:
  struct Group {
    std::vector<DeclaredVariant> variants;  // Their revisions are the ImplIds' hashes.
    absl::flat_hash_map<uint64_t, std::string> names;
    bool wanted = false;  // By this import.
  };

  Group& Add(const ImplId& kernel, const std::string& name);
  absl::Status AddDeclaration(const Declaration& declaration, const Index& index,
                              std::vector<Change>& changes) const;

  DeviceClass device_class_;
  std::string class_name_;
  std::map<std::pair<std::string, DTypes>, Group> groups_;
};

}  // namespace kjudge
