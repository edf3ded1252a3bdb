#include "kernels/judge/scratch.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "absl/strings/str_format.h"
#include "kernels/base/hash.h"
#include "kernels/core/op.h"
#include "kernels/judge/yardstick.h"

namespace kjudge {
namespace {

// Floats lie in (-2, 2), and integers take any bits. One element in eight is from a few small
// values, so that comparisons and conditions come out both ways. A long buffer repeats with a prime
// period, which lines up with no likely extent.
void FillSeeded(DType dtype, std::span<std::byte> bytes, uint64_t seed) {
  constexpr int64_t kPeriod = 65'521;
  const int64_t size = BytesOf(dtype);
  const int64_t fresh = std::min(std::ssize(bytes) / size, kPeriod);
  std::mt19937_64 random(seed);
  for (int64_t i = 0; i < fresh; ++i) {
    const uint64_t bits = random();
    const bool small = bits % 8 == 0;
    const uint64_t choice = (bits >> 3) % 4;
    if (IsFloat(dtype)) {
      StoreElement(dtype, bytes.data(), i,
                   small ? static_cast<Wide>(choice) - 1.5L
                         : static_cast<Wide>(static_cast<int64_t>(bits)) * 0x1p-62L);
    } else {
      const uint64_t any = small ? choice - 1 : std::rotr(bits, 3);
      const uint64_t value = dtype == DType::kBool ? any & 1 : any;
      std::memcpy(&bytes[i * size], &value, size);
    }
  }
  for (int64_t at = fresh * size; at < std::ssize(bytes); at += kPeriod * size) {
    std::memcpy(&bytes[at], bytes.data(), std::min(kPeriod * size, std::ssize(bytes) - at));
  }
}

// A declared bound holds for sums of a few thousand terms. Rounding errors of longer ones grow
// with the square root of their length, or with the length itself when they repeat one term.
double ToleranceGrowth(const CheckedProblem& problem) {
  const auto outputs =
      static_cast<double>(std::max<int64_t>(ElementCount(problem.output().shape), 1));
  double flops_each = problem.inference().flops / outputs;
  // Each of attention's scores is a sum of its own, shared by a row of outputs.
  if (problem.definition().op_class == OpClass::kAttention)
    flops_each = std::max(flops_each, 2 * static_cast<double>(problem.inputs()[0].shape.back()));
  // A product may share a matrix among a batch without repeating any term.
  const bool of_matrices = problem.definition().op_class == OpClass::kMatmul;
  const bool repeats = std::ranges::any_of(problem.inputs(), [&](const Operand& input) {
    return Describe(input).broadcast && !(of_matrices && HasLayout(input, Layout::kBlasMatrix));
  });
  return std::max(1.0, repeats ? flops_each / 256 : std::sqrt(flops_each / 4096));
}

}  // namespace

absl::StatusOr<Verdict> VerdictOnError(const absl::Status& status) {
  if (absl::IsResourceExhausted(status)) return status;
  return Verdict{.failure = Failure::kError,
                 .reason = std::string(status.message()),
                 .declined = absl::IsUnimplemented(status)};
}

Verdict VerdictOnOutput(const CheckedProblem& problem, const Expectation& expectation,
                        const void* output, double error_bound) {
  // The rounding of the output does not grow with the number of terms.
  const double rounding = std::min(error_bound, RoundingErrorOf(problem.output().dtype));
  const double arithmetic = (error_bound - rounding) * ToleranceGrowth(problem);
  const Discrepancy found = expectation.Compare(output, arithmetic);
  std::string how;
  if (found.error > rounding + arithmetic) {
    how = absl::StrFormat("%s (error %.2g, above its bound of %.2g)", found.worst, found.error,
                          error_bound);
  } else if (found.excess > 1 && UnitOf(problem.output().dtype) > 0) {
    how = absl::StrFormat("%s (%.2g times what rounding explains)", found.furthest, found.excess);
  } else {
    return {.error = found.error};
  }
  return {.failure = Failure::kWrong,
          .error = found.error,
          .reason = "gave a wrong result: " + how,
          .wrong_output = found.furthest_index};
}

Scratch::Scratch(CheckedProblem problem, uint64_t seed)
    : problem_(std::move(problem)), seed_(seed) {}

absl::StatusOr<Scratch> Scratch::For(const CheckedProblem& problem, uint64_t seed) {
  Scratch scratch(problem, seed);
  int slot = 0;
  for (const Operand& input : problem.inputs()) {
    KJ_ASSIGN_OR_RETURN(GuardedBuffer buffer,
                        GuardedBuffer::Allocate(BufferBytes(input), kPoison, slot++));
    scratch.pointers_.push_back(buffer.bytes().data());
    scratch.buffers_.push_back(std::move(buffer));
  }
  KJ_ASSIGN_OR_RETURN(GuardedBuffer output,
                      GuardedBuffer::Allocate(DenseBytes(problem.output()), kOutputGuard, slot));
  scratch.buffers_.push_back(std::move(output));
  scratch.FillInputs();
  scratch.input_hash_ = scratch.HashInputs();
  KJ_ASSIGN_OR_RETURN(scratch.expectation_, Expectation::Compute(problem, scratch.pointers_, seed));
  return scratch;
}

void Scratch::FillInputs() {
  for (size_t i = 0; i < pointers_.size(); ++i)
    FillSeeded(problem_.inputs()[i].dtype, buffers_[i].bytes(), seed_ + i);
}

uint64_t Scratch::HashInputs() const {
  uint64_t hash = 0;
  for (size_t i = 0; i < pointers_.size(); ++i)
    hash = StableHash(pointers_[i], buffers_[i].bytes().size(), hash);
  return hash;
}

std::string Scratch::FindDamage() const {
  if (!buffers_.back().GuardsIntact()) return "wrote past its output, into a guard band";
  if (!std::ranges::all_of(buffers_, &GuardedBuffer::GuardsIntact)) {
    return "wrote past an input, into a guard band";
  }
  return HashInputs() == input_hash_ ? "" : "changed its inputs";
}

void Scratch::PoisonOutput() { std::ranges::fill(buffers_.back().bytes(), kPoison); }

Verdict Scratch::Inspect(double error_bound) {
  if (std::string damage = FindDamage(); !damage.empty()) {
    for (GuardedBuffer& buffer : buffers_) buffer.RestoreGuards();
    FillInputs();
    return {.failure = Failure::kWrong, .reason = std::move(damage)};
  }
  return InspectOutput(output().data(), error_bound);
}

}  // namespace kjudge
