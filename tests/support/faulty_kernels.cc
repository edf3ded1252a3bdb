#include "tests/support/faulty_kernels.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <thread>

#include "absl/strings/strip.h"
#include "kernels/base/host.h"

namespace kjudge {
namespace {

constexpr int64_t kLateElements = 5000;

// Without the sanitizer's handler, which would turn the signal into an exit status.
void Crash() {
  std::ignore = std::signal(SIGSEGV, SIG_DFL);
  std::ignore = std::raise(SIGSEGV);
}

bool IsFuseLit() { return access(Environment("KJUDGE_TEST_FUSE").c_str(), F_OK) == 0; }

void Scribble(float* y, int64_t count) {
  std::fill_n(y, count, 42.0F);
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

absl::Status EndingOf(absl::string_view fault) {
  if (fault == "gives-up") {
    errno = ENOMEM;
    std::abort();
  }
  if (fault == "null") {
    errno = ENOMEM;
    std::ignore = std::raise(SIGSEGV);
  }
  if (fault == "declines") return absl::InternalError("not today");
  return fault == "no-memory" ? absl::ResourceExhaustedError("no memory for the kernel")
                              : absl::OkStatus();
}

absl::Status Misbehave(absl::string_view fault, const float* x, float* y, int64_t count) {
  while (fault == "waits" && IsFuseLit()) Scribble(y, count);
  if (fault == "wrong") {
    std::fill_n(y, count, 0.0F);
    return absl::OkStatus();
  }
  for (int64_t i = 0; i < count; ++i) {
    if (fault != "unwritten" || i != count / 2) y[i] = -x[i];
  }
  if (fault == "subtle") y[count / 2] += 1e-3F;
  if (fault == "one-in-millions" && count > 1'000'000) y[(count / 3) + 1] += 0.5F;
  if (fault == "overrun") y[count] = 0;
  if (fault == "clobber") const_cast<float*>(x)[0] += 1;
  while (fault == "lingers" && IsFuseLit())
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  if (fault == "slow") std::this_thread::sleep_for(std::chrono::milliseconds(20));
  if (fault == "hang") std::this_thread::sleep_for(std::chrono::hours(1));
  if (fault == "crash" ||
      (fault == "crash-once" && unlink(Environment("KJUDGE_TEST_FUSE").c_str()) == 0))
    Crash();
  return EndingOf(fault);
}

}  // namespace

Kernel FaultyKernel(const std::string& behaviour, uint64_t revision) {
  absl::string_view fault = behaviour;
  const bool late = absl::ConsumeSuffix(&fault, "-late");
  KernelInfo info{.id = {"cpu",
                         "neg",
                         {DType::kF32, DType::kF32},
                         "test",
                         RevisionHash(revision, behaviour, "")},
                  .name = "test/" + behaviour,
                  .layout_limits = {{.layout = Layout::kContiguous}},
                  .cost = {.compute_efficiency = 1000, .memory_efficiency = 1000}};
  return {
      std::move(info),
      [late, fault = std::string(fault)](const CheckedProblem& problem) -> absl::StatusOr<Launch> {
        const int64_t count = ElementCount(problem.output().shape);
        const std::string shown = late && count != kLateElements ? "good" : fault;
        if (shown == "vague") {
          errno = ENOMEM;
          return absl::UnimplementedError("no code was generated");
        }
        return [count, calls = 0, shown](const KernelArguments& arguments) mutable {
          if (shown == "lazy" && calls++ > 0) return absl::OkStatus();
          return Misbehave(shown, static_cast<const float*>(arguments.inputs[0]),
                           static_cast<float*>(arguments.output), count);
        };
      }};
}

}  // namespace kjudge
