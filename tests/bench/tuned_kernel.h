#pragma once

#include "client/local/local_executor.h"
#include "kernels/core/workload.h"
#include "kernels/judge/scratch.h"
#include "tests/bench/timed.h"
#include "tests/support/daemon_process.h"

namespace kjudge {

absl::StatusOr<std::vector<WorkloadRow>> ReadRows(const std::vector<std::string>& paths);

// A problem's pick, ready to run in this process.
struct TunedKernel {
  CheckedProblem problem;
  LocalKernel kernel;
  int threads;  // The budget.
  double tuning_ns;

  // A call on the scratch operands, once its result is found right.
  absl::StatusOr<Timed> CheckedCall(Scratch& scratch);
};

// Tunes through a daemon of its own, which starts with an empty store.
class Tuner {
 public:
  explicit Tuner(int threads) : threads_(threads) {}

  // NOT_FOUND when there is no kernel.
  absl::StatusOr<TunedKernel> Tune(const CheckedProblem& problem);

 private:
  int threads_;
  DaemonProcess daemon_;
};

}  // namespace kjudge
