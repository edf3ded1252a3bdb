#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "kernels/core/impl_id.h"

namespace kjudge {

// What is known of one kernel revision, whatever the problem.
struct KernelStanding {
  std::set<std::string, std::less<>> checked_classes;           // Where it passed the edge shapes.
  std::set<std::string, std::less<>> outdated_classes;          // Passed under an earlier check.
  std::map<std::string, std::string, std::less<>> quarantines;  // The reason, by host.
  std::set<std::string, std::less<>> acquitting_hosts;  // They could not repeat another's finding.

  // Why it may not run on `host`: that host's own finding, or one that two hosts agree on.
  const std::string* QuarantineOn(const std::string& host) const {
    if (const auto own = quarantines.find(host); own != quarantines.end()) return &own->second;
    return quarantines.size() >= 2 ? &quarantines.begin()->second : nullptr;
  }
  // Another host found a fault, which `host` has yet to look for.
  bool InDoubtOn(const std::string& host) const {
    return quarantines.size() == 1 && !quarantines.contains(host) &&
           !acquitting_hosts.contains(host);
  }
};

// The Judge's verdicts and the operator's rules.
struct Standings {
  absl::flat_hash_map<ImplId, KernelStanding> kernels;
  absl::flat_hash_map<std::string, std::set<std::string>> bans;  // Kernel names, by op.
  absl::flat_hash_map<std::string, std::string> pins;            // A kernel name, by ProblemKey.

  const KernelStanding* Of(const ImplId& kernel) const {
    const auto found = kernels.find(kernel);
    return found == kernels.end() ? nullptr : &found->second;
  }
  const std::string* QuarantineOf(const ImplId& kernel, const std::string& host) const {
    const KernelStanding* standing = Of(kernel);
    return standing == nullptr ? nullptr : standing->QuarantineOn(host);
  }
  // For an external op's variants, which every host of a job must treat alike.
  const std::string* AnyQuarantineOf(const ImplId& kernel) const {
    const KernelStanding* standing = Of(kernel);
    if (standing == nullptr || standing->quarantines.empty()) return nullptr;
    return &standing->quarantines.begin()->second;
  }

  // What another host found, while `host` has yet to look for it.
  const std::string* DoubtOn(const ImplId& kernel, const std::string& host) const {
    const KernelStanding* standing = Of(kernel);
    return standing != nullptr && standing->InDoubtOn(host) ? AnyQuarantineOf(kernel) : nullptr;
  }

  // The reason for its quarantine; empty if it may run; nothing if it has to be checked first.
  std::optional<std::string> VerdictOn(const ImplId& kernel, const std::string& device_class,
                                       const std::string& host) const {
    if (const std::string* reason = QuarantineOf(kernel, host)) return *reason;
    if (!IsChecked(kernel, device_class) || DoubtOn(kernel, host) != nullptr) return std::nullopt;
    return "";
  }
  bool IsChecked(const ImplId& kernel, const std::string& device_class) const {
    const KernelStanding* standing = Of(kernel);
    return standing != nullptr && standing->checked_classes.contains(device_class);
  }
  bool IsBanned(const std::string& op, const std::string& name) const {
    const auto found = bans.find(op);
    return found != bans.end() && found->second.contains(name);
  }
};

}  // namespace kjudge
