#pragma once

#include <vector>

#include "client/connection.h"
#include "client/local/op.h"
#include "kernels/core/mapping.h"
#include "kernels/runtime/device.h"
#include "proto/convert_sharing.h"

namespace kjudge {

// One lease's work on an Op: checks and times variants on copies of the inputs, and reports.
class OpTrial {
 public:
  struct Parts {
    Connection& connection;
    const Device& device;
    std::span<const OpVariant> variants;
    const OpOptions& options;
  };

  OpTrial(const Parts& parts, const CheckedProblem& problem, std::span<const InputBuffer> originals)
      : parts_(parts), problem_(problem), originals_(originals) {}

  // Ends the lease, with results or without.
  absl::Status Run(const v1::Lease& lease, size_t output_bytes);

  // Not OK if the reference could not run, which ends the trial and records nothing.
  const absl::Status& reference_error() const { return reference_error_; }

 private:
  struct Contender {
    const OpVariant* variant;
    double error = 0;
    int64_t batch = 0;  // Calls in a sample.
  };

  absl::Status Prepare(size_t output_bytes);
  absl::Status Judge(const v1::Lease& lease);
  // Renews the lease, naming the variant that is about to run.
  absl::Status Announce(const OpVariant& variant) const;
  absl::Status Call(const OpVariant& variant, const Mapping& output) const;
  // Nothing if it failed, which is noted in the results.
  std::optional<Contender> Check(const OpVariant& variant, bool is_reference);
  absl::Status Time(std::vector<Contender>& contenders);
  void Fail(const OpVariant& variant, Failure failure, absl::string_view reason);

  Parts parts_;
  const CheckedProblem& problem_;
  std::span<const InputBuffer> originals_;
  uint64_t fence_ = 0;
  std::vector<Mapping> copies_;
  std::vector<InputBuffer> inputs_;
  Mapping expected_;
  Mapping actual_;
  v1::EndLeaseRequest report_;
  absl::Status reference_error_;
};

}  // namespace kjudge
