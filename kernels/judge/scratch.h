#pragma once

#include <string>
#include <vector>

#include "kernels/core/measurement.h"
#include "kernels/judge/expectation.h"
#include "kernels/judge/guarded_buffer.h"
#include "kernels/runtime/bound_kernel.h"

namespace kjudge {

struct Verdict {
  Failure failure = Failure::kNone;
  double error = 0;
  std::string reason;
  bool declined = false;     // The failure is only that the kernel does not take this problem.
  int64_t wrong_output = 0;  // For a wrong result: the index of the worst.

  bool passed() const { return failure == Failure::kNone; }
};

// The verdict on a kernel that returned `status`. A lack of memory blames no kernel, and stays an
// error.
absl::StatusOr<Verdict> VerdictOnError(const absl::Status& status);

// Holds an output to its kernel's declared bound, and to the yardstick.
Verdict VerdictOnOutput(const CheckedProblem& problem, const Expectation& expectation,
                        const void* output, double error_bound);

// Seeded operands for one problem, with the reference's answer. Never a caller's data.
class Scratch {
 public:
  static absl::StatusOr<Scratch> For(const CheckedProblem& problem, uint64_t seed);

  void PoisonOutput();

  // Checks the guard bands, that the inputs are unchanged, and the output against the reference.
  // It repairs any damage, so that the next kernel is judged on its own.
  Verdict Inspect(double error_bound);

  // Whether the reference covers only samples of the output. Other outputs can be added to those.
  bool sampled() const { return expectation_.sampled(); }
  void Include(int64_t index) { expectation_.Include(index); }
  Verdict InspectOutput(const void* output, double error_bound) const {
    return VerdictOnOutput(problem_, expectation_, output, error_bound);
  }

  std::span<const void* const> inputs() const { return pointers_; }
  std::span<std::byte> output() const { return buffers_.back().bytes(); }
  // The inputs, then the output.
  std::span<const GuardedBuffer> buffers() const { return buffers_; }

 private:
  Scratch(CheckedProblem problem, uint64_t seed);

  void FillInputs();
  uint64_t HashInputs() const;
  std::string FindDamage() const;

  CheckedProblem problem_;
  uint64_t seed_;
  std::vector<GuardedBuffer> buffers_;
  std::vector<const void*> pointers_;
  uint64_t input_hash_ = 0;
  Expectation expectation_;
};

}  // namespace kjudge
