#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "kernels/core/declaration.h"
#include "kernels/core/job.h"
#include "kjudge/v1/sharing.pb.h"

namespace kjudge {

// A job's picks, for use with no daemon. docs/sharing.md has the rules. Immutable.
class LockFile {
 public:
  static absl::StatusOr<LockFile> Read(const std::string& path);
  // The text of a lock file for the job, without the picks that are ruled out.
  static absl::StatusOr<std::string> Format(v1::Job job);

  // The problem's pick for each kind of hardware, or for `device_class` alone if it is given.
  // NOT_FOUND if there is none, and FAILED_PRECONDITION if the file is for other hardware.
  absl::StatusOr<std::vector<const JobPick*>> Find(const CheckedProblem& problem,
                                                   const Requirements& requirements, uint64_t epoch,
                                                   const std::string& device_class) const;

  // FAILED_PRECONDITION unless these are the variants that the pick was made among.
  absl::Status CheckVariants(const JobPick& pick, std::span<const DeclaredVariant> ours) const;

 private:
  absl::Status Load(const std::string& text);
  absl::Status CheckHardware(const std::string& op, const std::string& device_class) const;

  std::string path_;
  std::map<std::string, std::vector<JobPick>> picks_;  // By problem, in order of epoch.
  std::map<std::pair<uint64_t, std::string>, std::vector<DeclaredVariant>> variants_;
  std::set<std::string> classes_;
  std::set<std::string> ops_;
};

}  // namespace kjudge
