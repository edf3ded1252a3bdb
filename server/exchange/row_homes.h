#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "absl/container/node_hash_map.h"
#include "server/exchange/imported_classes.h"
#include "server/formats/foreign_file.h"

namespace kjudge {

// A kernel on a class.
struct RowHome {
  std::string device_class;
  ImplId kernel;
};

// Decides under which class and ImplId each row of a file belongs.
class RowHomes {
 public:
  // `given_class` is the user's, and may be empty. The file and the classes must outlive the
  // result.
  static absl::StatusOr<RowHomes> For(const ForeignFile& file, std::string given_class,
                                      ImportedClasses& classes);

  // The cluster's own kernel that the row names by its whole class, if it does.
  const std::optional<RowHome>& OwnKernel(const ForeignFile::Row& row);
  // The row's kernel in its imported class, which this declares.
  const RowHome& Declare(const ForeignFile::Row& row);
  bool was_given_a_class() const { return !given_class_.empty(); }
  // For rows that name no class.
  DeviceClass FilesClass() const { return ClassOf({}, ""); }

 private:
  using Signature = std::tuple<uint32_t, std::string, DTypes>;  // A variant, an op and its dtypes.

  RowHomes(const ForeignFile& file, std::string given_class, ImportedClasses& classes)
      : file_(&file), given_class_(std::move(given_class)), imported_(&classes) {}

  Signature SignatureOf(const ForeignFile::Row& row) const;
  const std::string& ClassNameOf(const ForeignFile::Variant& variant) const;
  DeviceClass ClassOf(const ForeignFile::Variant& variant, const std::string& residence) const;

  const ForeignFile* file_;
  std::string given_class_;
  ImportedClasses* imported_;
  bool overrides_ = false;  // The given class goes before the rows' own.
  absl::node_hash_map<Signature, std::optional<RowHome>> own_;
  absl::node_hash_map<Signature, RowHome> declared_;
  std::map<std::pair<std::string, std::string>, DeviceClass> classes_;  // By name and backend.
  std::map<std::string, std::string> backends_;  // That rows state, by their class's name.
};

}  // namespace kjudge
