#pragma once

#include <span>
#include <string>
#include <vector>

#include "kernels/core/catalogue.h"

namespace kjudge {

struct DeclaredVariant {
  std::string name;
  uint64_t revision = 0;  // The client's own; the ImplId's hash is made from it.

  bool operator==(const DeclaredVariant&) const = default;
};

// A client's variants of an external op, for one class of device and one list of input dtypes.
struct Declaration {
  DeviceClass device_class;
  std::string op;
  DTypes dtypes;
  std::string source;
  int threads = 0;                        // The budget that they run under; 0 off the CPU.
  std::vector<DeclaredVariant> variants;  // The first is the default and the reference.

  bool operator==(const Declaration&) const = default;
};

// A kernel for each variant that `excluded` does not name, in order. Timings under one thread
// budget say little about another, so the budget goes into their hashes. Imported variants
// bring their hashes as their revisions, and may share a name.
absl::StatusOr<Catalogue> CatalogueOf(const Declaration& declaration,
                                      std::span<const std::string> excluded = {});

// How `ours` differ from `expected`, whatever their order; empty if they do not.
std::string DescribeDifference(std::span<const DeclaredVariant> expected,
                               std::span<const DeclaredVariant> ours);

}  // namespace kjudge
