#pragma once

#include <optional>
#include <vector>

#include "kernels/judge/race.h"
#include "kernels/judge/workbench.h"

namespace kjudge {

// Verifies and times kernels on one problem, a step at a time, so that whoever drives it can do
// other work in between, stop it, and know which kernel was running when a step never returned.
class TimingSession {
 public:
  // The device and the kernels must outlive the session.
  static absl::StatusOr<TimingSession> Begin(const Device& device, const CheckedProblem& problem,
                                             const std::vector<const Kernel*>& kernels);

  // The kernel that the next step runs, or nothing when the race is over.
  std::optional<size_t> Next() const { return doubted_.empty() ? race_.Next() : doubted_.back(); }
  bool first_round_done() const { return race_.first_round_done() && doubted_.empty(); }

  // Verifies the next kernel if that is still to do, and otherwise takes one sample of it.
  absl::StatusOr<Verdict> Step();

  // So far. Nothing for a kernel that failed or has no sample.
  std::optional<Measurement> MeasurementOf(size_t kernel) const;

 private:
  // How one piece of work is repeated to rise above the clock's resolution.
  struct Pace {
    int64_t calls = 0;  // 0 until the first sample.
    double last_ns = 0;
  };

  struct Entrant {
    const Kernel* kernel = nullptr;
    bool verified = false;
    double error = 0;
    Pace kernel_pace;
    Pace layout_pace;
    std::optional<BoundKernel> bound;
  };

  TimingSession(const Device& device, CheckedProblem problem, std::unique_ptr<Scratch> scratch,
                Workbench bench, size_t kernels)
      : device_(&device),
        problem_(std::move(problem)),
        scratch_(std::move(scratch)),
        bench_(std::move(bench)),
        race_(kernels) {}

  absl::StatusOr<Verdict> Advance(Entrant& entrant);
  Verdict CompareWithOthers(const Entrant& entrant, Verdict verdict);
  absl::StatusOr<Sample> TakeSample(Entrant& entrant, BoundKernel& kernel);
  absl::StatusOr<Elapsed> TimeRepeated(Pace& pace, absl::FunctionRef<absl::Status()> work) const;

  const Device* device_;
  CheckedProblem problem_;
  std::unique_ptr<Scratch> scratch_;  // The bench points at it.
  Workbench bench_;
  Race race_;
  std::vector<Entrant> entrants_;
  // Of an output that the reference covers only in samples: the whole, from a kernel that passed.
  std::vector<std::byte> agreed_;
  double agreed_bound_ = 0;
  std::vector<size_t> doubted_;  // They passed, but agreed with an output that proved wrong.
};

}  // namespace kjudge
