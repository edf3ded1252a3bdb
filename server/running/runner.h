#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/dispatcher.h"
#include "server/running/shared_tensors.h"

namespace kjudge {

struct RunJob {
  RunJob(CheckedProblem problem, Constraints constraints, std::string kernel,
         std::vector<ManagedDevice*> devices, SharedTensors tensors)
      : problem(std::move(problem)),
        constraints(std::move(constraints)),
        kernel(std::move(kernel)),
        devices(std::move(devices)),
        tensors(std::move(tensors)) {}

  CheckedProblem problem;
  Constraints constraints;
  std::string kernel;  // The only one to try, if named.
  std::vector<ManagedDevice*> devices;
  SharedTensors tensors;
  std::atomic<bool> abandoned = false;
  std::vector<std::pair<std::string, ImplId>> tried;  // With its device.
  std::string last_failure;
};

// Runs picks on the daemon's devices. It ranks again when the device is free, moves on from a
// kernel that fails, and has the reference as a last resort. Thread-safe.
class Runner {
 public:
  // Gets the kernel that filled the output.
  using Done = std::function<void(const absl::StatusOr<Candidate>&)>;

  Runner(const Dispatcher& dispatcher, MemoryBudget& memory)
      : dispatcher_(dispatcher), memory_(memory) {}

  // Refuses whatever can be refused before the upload, and reserves the memory.
  absl::StatusOr<std::shared_ptr<RunJob>> Admit(CheckedProblem problem, Constraints constraints,
                                                std::string kernel,
                                                std::vector<int64_t> buffer_bytes) const;

  // For a job whose inputs are complete. Returns at once.
  void Start(const std::shared_ptr<RunJob>& job, const Done& done) const;

 private:
  absl::StatusOr<Candidate> Choose(const RunJob& job, bool note_demand) const;
  void Continue(const std::shared_ptr<RunJob>& job, const ManagedDevice* here,
                const Done& done) const;
  absl::StatusOr<bool> Attempt(RunJob& job, const Candidate& candidate,
                               ManagedDevice& device) const;

  const Dispatcher& dispatcher_;
  MemoryBudget& memory_;
};

}  // namespace kjudge
