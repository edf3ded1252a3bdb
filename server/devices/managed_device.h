#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <tuple>

#include "judge_store/ledger.h"
#include "proto/worker_channel.h"
#include "server/devices/device_queue.h"
#include "server/devices/supervisor.h"

namespace kjudge {

struct DeviceOptions {
  std::string worker_program;
  std::string host;
  std::chrono::milliseconds kernel_timeout{5000};  // Before the part that scales with the problem.
};

// One of the daemon's own devices: its workers, its queue and its catalogue.
class ManagedDevice {
 public:
  static absl::StatusOr<std::unique_ptr<ManagedDevice>> Start(std::string name,
                                                              DeviceOptions options,
                                                              Ledger& ledger);

  const std::string& name() const { return name_; }
  const std::string& uuid() const { return uuid_; }
  // The running worker's. It changes if the program was upgraded and the worker restarted.
  std::shared_ptr<const Catalogue> catalogue() const;
  DeviceQueue& queue() { return queue_; }

  // These were found when the daemon started, and do not change.
  bool has_own_memory() const { return room_.total_bytes != kUnbounded; }
  bool uses_host_memory() const { return uses_host_memory_; }  // As a software GPU does too.
  bool is_software_gpu() const { return has_own_memory() && uses_host_memory_; }
  const MemoryRoom& room() const { return room_; }
  const DeviceRates& link() const { return link_; }  // With this very device's transfer rates.

  int64_t free_bytes() const;
  Hardware& hardware() const { return supervisor_.hardware(); }

  // Workers that were lost or stopped.
  int64_t losses() const { return supervisor_.losses() + holder_.losses(); }
  // Both workers take turns with all others on this hardware.
  void ShareHardware(const std::shared_ptr<Hardware>& hardware);

  // Has the workers unmap a shared buffer or free a held one, soon.
  void ForgetBuffer(uint64_t buffer);
  // Fails what is in progress, and all later work.
  void StopWorkers();
  // That, and waits for the queue.
  void Stop();

  // The rest is for tasks on the queue.

  // The worker for checks, tuning, and runs on host memory. It holds nothing of a client's.
  Supervisor& supervisor() { return supervisor_; }
  // The worker that holds clients' buffers. It runs a kernel only for a run on those.
  Supervisor& holder() { return holder_; }

  // Empty if the kernel has passed its edge shapes, now or earlier, and any problem on which
  // another host found it wrong; else why it cannot be used.
  absl::StatusOr<std::string> EnsureChecked(const KernelInfo& kernel,
                                            const CheckedProblem& problem);

  // Whether other processes leave room for kernels of this many threads; 0 is all.
  bool IsQuiet(int threads);

  // How long a step that runs the kernel a few times may take before it counts as a hang.
  std::chrono::nanoseconds TimeoutFor(const KernelInfo& kernel,
                                      const CheckedProblem& problem) const;

  // Stores a kernel's failure on a problem. It takes effect even if the store is full.
  void RecordFailure(const KernelInfo& kernel, const CheckedProblem& problem,
                     const worker::Reply& verdict);

  // Makes sure that the store has this device's catalogue.
  void PublishCatalogue();
  // Takes the rates that another daemon stored for this catalogue, so that their estimates agree.
  void AdoptStoredRates();

 private:
  ManagedDevice(std::string name, DeviceOptions options, Ledger& ledger);

  absl::Status Greet(WorkerProcess& process, Supervisor& other);
  void DiscardOutdated();
  absl::StatusOr<worker::Reply> Describe(WorkerProcess& process, bool calibrate) const;
  absl::StatusOr<worker::Reply> Check(const KernelInfo& kernel, const CheckedProblem& problem,
                                      bool only_problem);
  absl::StatusOr<std::string> CheckEdges(const KernelInfo& kernel, const CheckedProblem& problem);
  // Empty if the kernel passes here where another host found it at fault.
  absl::StatusOr<std::string> RepeatFinding(const KernelInfo& kernel, const CheckedProblem& wanted,
                                            const std::string& finding);
  void LearnHardware(const worker::Reply& described, const DeviceRates& of_class);

  std::string name_;
  DeviceOptions options_;
  Ledger& ledger_;
  std::string uuid_;
  bool uses_host_memory_ = true;
  MemoryRoom room_;
  DeviceRates link_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Catalogue> catalogue_;
  std::vector<uint64_t> to_forget_;
  bool forgetting_ = false;  // A task for those is queued.
  std::set<std::tuple<ImplId, std::string, std::string>> passed_in_doubt_;  // Problem, finding.
  Supervisor supervisor_;
  Supervisor holder_;
  Supervisor* outdated_ = nullptr;  // Its worker is from before the program was upgraded.
  DeviceQueue queue_;
};

// A generous bound on work of the Judge's own that is linear in the problem's size.
std::chrono::nanoseconds HandlingTime(const CheckedProblem& problem);
std::chrono::nanoseconds HandlingTime(int64_t bytes);

}  // namespace kjudge
