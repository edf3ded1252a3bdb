#include "server/access/methods.h"

#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"

namespace kjudge {
namespace {

struct Grant {
  const char* service;
  Role role;
  std::vector<const char*> methods;
};

// An RPC needs the role of the most that any request can make it do: Choose may store a job's pick
// or start tuning, and Check may quarantine. docs/security.md lists them too.
std::vector<Grant> Grants() {
  constexpr const char* kDispatch = "kjudge.v1.Dispatch";
  return {
      {kDispatch,
       Role::kRead,
       {"Rank", "RankBatch", "Plan", "Supports", "Watch", "CountPicks", "ListJobs", "GetJob",
        "GetStatus", "ListDevices", "ListKernels", "Echo"}},
      {kDispatch,
       Role::kWrite,
       {"Tune", "Run", "Buffers", "Choose", "RenewLease", "EndLease", "AddCatalogue", "Check",
        "Report"}},
      {kDispatch, Role::kAdmin, {"SetPin", "SetBan", "DeleteJob", "Repick"}},
      {"kjudge.v1.Store", Role::kAdmin, {"Export", "Backup", "Import", "ForgetHost"}},
      {"kjudge.v1.Inventory",
       Role::kRead,
       {"ListOps", "ListProblems", "ListRules", "ListKeptPicks"}},
      {"kjudge.v1.Usage", Role::kRead, {"GetTelemetry", "ListMisses", "GetReport"}},
      {"grpc.health.v1.Health", Role::kRead, {"Check", "Watch"}},
      {"grpc.reflection.v1alpha.ServerReflection", Role::kRead, {"ServerReflectionInfo"}},
  };
}

}  // namespace

const std::map<std::string, Method, std::less<>>& Methods() {
  static const auto* const kMethods = [] {
    auto* methods = new std::map<std::string, Method, std::less<>>;
    for (const Grant& grant : Grants()) {
      for (const char* name : grant.methods) {
        methods->emplace(absl::StrCat("/", grant.service, "/", name),
                         Method{grant.service, name, grant.role});
      }
    }
    return methods;
  }();
  return *kMethods;
}

const Method* FindMethod(absl::string_view path) {
  const auto found = Methods().find(std::string_view(path.data(), path.size()));
  return found == Methods().end() ? nullptr : &found->second;
}

}  // namespace kjudge
