#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "client/local/op.h"
#include "kernels/judge/guarded_buffer.h"
#include "kernels/judge/scratch.h"
#include "kernels/judge/yardstick.h"

namespace kjudge {

// Runs an Op's variants on copies of one call's inputs, and holds them to the reference.
class OpCheck {
 public:
  // Is told of each variant that is about to run. An error from it ends the check.
  using Announce = std::function<absl::Status(const OpVariant&)>;

  // Why no variant can be judged on this call.
  struct Postponement {
    std::string reason;
    std::vector<size_t> blank_inputs;  // They have to hold real values first.
  };

  OpCheck(const Device& device, const OpOptions& options, const CheckedProblem& problem,
          std::span<const InputBuffer> originals, Announce announce)
      : device_(device),
        options_(options),
        problem_(problem),
        originals_(originals),
        announce_(std::move(announce)) {}

  // Runs the reference, on fresh values where the caller's are blank. Afterwards, one of
  // `reference_error` and `postponement` may say why nothing can be checked.
  absl::Status Begin(const OpVariant& reference, size_t output_bytes);
  // RESOURCE_EXHAUSTED, here and from Call, is no fault of the variant's.
  absl::StatusOr<Verdict> Judge(const OpVariant& variant);
  // For timing: with no poison and no announcement.
  absl::Status Call(const OpVariant& variant) const;

  // Of the variant that was last begun with or judged.
  const Elapsed& last_call() const { return last_call_; }
  const absl::Status& reference_error() const { return reference_error_; }
  const std::optional<Postponement>& postponement() const { return postponement_; }

 private:
  struct Outcome {
    absl::Status status;  // The variant's own.
    std::string damage;
  };

  absl::Status Allocate(size_t output_bytes);
  absl::Status RunOnTellingValues();
  absl::StatusOr<Outcome> Run(const OpVariant& variant, std::optional<int> nudge = std::nullopt);
  void KeepAsExpected();
  bool HasOverflowed() const;
  bool ShowsSomething() const;
  std::string FindSpecialValue(std::span<const double> actual) const;
  absl::StatusOr<Verdict> CompareFloats(const std::vector<double>& actual);
  Verdict CompareBytes() const;
  absl::StatusOr<bool> IsQuantisedOtherwise();
  std::span<std::byte> output() const { return output_->bytes(); }

  const Device& device_;
  const OpOptions& options_;
  const CheckedProblem& problem_;
  std::span<const InputBuffer> originals_;
  Announce announce_;
  const OpVariant* reference_ = nullptr;
  std::vector<std::vector<std::byte>> fresh_;  // For each input, if it stands in for the caller's.
  std::vector<GuardedBuffer> copies_;
  std::vector<std::span<std::byte>> places_;  // Of the inputs, in those.
  std::vector<InputBuffer> inputs_;
  std::unique_ptr<GuardedBuffer> output_;
  std::vector<std::byte> expected_;
  DType dtype_ = DType::kU8;
  std::unique_ptr<Yardstick> yardstick_;  // For floats.
  // For floats that are finer than an input, such as a loss: a second limit.
  std::unique_ptr<Yardstick> fine_yardstick_;
  int nudges_ = 0;
  Elapsed last_call_;
  absl::Status reference_error_;
  std::optional<Postponement> postponement_;
};

}  // namespace kjudge
