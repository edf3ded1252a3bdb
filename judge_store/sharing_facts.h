#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/core/declaration.h"
#include "kernels/core/job.h"

namespace kjudge {

// Keyed by its op and its catalogue's id.
struct StoredDeclaration {
  Declaration declaration;
  uint64_t id = 0;
  std::shared_ptr<const Catalogue> catalogue;  // Not stored: it follows from the declaration.
};

// A lease was lost while this variant ran on this problem. A second loss fails it.
struct LostLease {
  std::string device_class;
  std::string problem;
  ImplId kernel;

  auto Key() const { return std::tie(device_class, problem, kernel); }
  bool operator<(const LostLease& other) const { return Key() < other.Key(); }
};

// Keyed by its name.
struct Job {
  std::string name;
  int threads = 0;
  int64_t created_unix_seconds = 0;
  int64_t used_unix_seconds = 0;
};

// What every rank must declare. Keyed by job, epoch and op.
struct JobVariants {
  std::string job;
  uint64_t epoch = 0;
  std::string op;
  std::vector<DeclaredVariant> variants;
};

}  // namespace kjudge
