#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "judge_store/ledger.h"
#include "server/exchange/imported_kernels.h"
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
  // `given_class` is the user's, and may be empty. The file and the ledger must outlive the result.
  static absl::StatusOr<RowHomes> For(const ForeignFile& file, std::string given_class,
                                      const Ledger& ledger);

  // The cluster's own kernel that the row names by its whole class, if it does.
  const std::optional<RowHome>& OwnKernel(const ForeignFile::Row& row);
  // The row's kernel in its imported class, which this declares.
  const RowHome& Declare(const ForeignFile::Row& row);
  bool was_given_a_class() const { return !given_class_.empty(); }
  // For rows that name no class.
  DeviceClass FilesClass() const { return ClassOf({}, ""); }

  // What stores the declared kernels, if the store has room for them.
  absl::StatusOr<std::vector<Change>> Declarations() const;

 private:
  using Signature = std::tuple<uint32_t, std::string, DTypes>;  // A variant, an op and its dtypes.

  RowHomes(const ForeignFile& file, std::string given_class, const Ledger& ledger)
      : file_(&file), given_class_(std::move(given_class)), ledger_(&ledger) {}

  Signature SignatureOf(const ForeignFile::Row& row) const;
  const std::string& ClassNameOf(const ForeignFile::Variant& variant) const;
  DeviceClass ClassOf(const ForeignFile::Variant& variant, const std::string& residence) const;

  const ForeignFile* file_;
  std::string given_class_;
  const Ledger* ledger_;
  bool overrides_ = false;  // The given class goes before the rows' own.
  std::map<Signature, std::optional<RowHome>> own_;
  std::map<Signature, RowHome> declared_;
  std::map<std::pair<std::string, std::string>, DeviceClass> classes_;  // By name and backend.
  std::map<std::string, ImportedKernels> kernels_;                      // By whole name.
};

}  // namespace kjudge
