#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "client/local/local_executor.h"
#include "kernels/judge/scratch.h"
#include "kernels/runtime/device.h"

namespace kjudge {

// What the daemon and this process know of each other's view of the linked kernels.
class LocalExecutor::Registration {
 public:
  Registration(Client client, std::shared_ptr<const Device> device, std::string name)
      : client_(std::move(client)), device_(std::move(device)), name_(std::move(name)) {}

  // Sends the catalogue, calibrating only if the daemon has no rates for this class.
  absl::Status Register();
  Placement placement() const;

  // Empty if the kernel has passed every check that can be made before its first run.
  absl::StatusOr<std::string> WhyUnusable(const Kernel& kernel, const Candidate& candidate,
                                          const Query& query);

  // Checks a sample of a run's outputs. A wrong one is reported, and is DATA_LOSS.
  absl::Status CheckRun(const Kernel& kernel, const Query& query,
                        std::span<const void* const> inputs, const void* output,
                        std::chrono::nanoseconds run_time);
  bool HasRunWell(const ImplId& kernel, const Query::Key& query) const;
  // Empty unless a run here has shown the kernel to be wrong.
  std::string WhyWrong(const ImplId& kernel) const;

  const Client& client() const { return client_; }
  const std::shared_ptr<const Device>& device() const { return device_; }
  const std::string& name() const { return name_; }

 private:
  // Empty if the kernel passed its edge shapes; else why not. A worker checks it where one has it,
  // so that a crash costs no client. Otherwise this process does, and reports.
  absl::StatusOr<std::string> Check(const Kernel& kernel, const CheckedProblem& problem);
  // A run on the caller's own stream cannot be waited for, so one on seeded inputs stands in.
  absl::StatusOr<std::string> Rehearse(const Kernel& kernel, const Query& query);
  absl::StatusOr<std::string> CheckHere(const Kernel& kernel, const CheckedProblem& problem,
                                        const std::string& suspect_problem) const;
  absl::Status NoteRun(const Kernel& kernel, const Query& query, Verdict verdict);
  void Report(const ImplId& kernel, const Verdict& verdict) const;

  Client client_;
  std::shared_ptr<const Device> device_;
  std::string name_;
  mutable std::mutex mutex_;
  Placement placement_;
  std::map<ImplId, std::chrono::steady_clock::time_point> passed_;
  std::set<std::pair<ImplId, Query::Key>> ran_well_;
  std::map<ImplId, std::string> wrong_;
};

}  // namespace kjudge
