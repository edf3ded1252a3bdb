#pragma once

#include <vector>

#include "client/local/op_check.h"
#include "client/transport/connection.h"
#include "kernels/judge/race.h"
#include "kernels/runtime/device.h"
#include "proto/convert_sharing.h"

namespace kjudge {

// One lease's work on an Op: has the variants checked, times those that pass, and reports.
class OpTrial {
 public:
  struct Parts {
    Connection& connection;
    const Device& device;
    std::span<const OpVariant> variants;
    const OpOptions& options;
    bool is_last_try;  // So it reports what it can, and does not hand the lease on.
  };

  OpTrial(const Parts& parts, const CheckedProblem& problem,
          std::span<const InputBuffer> originals);

  // Ends the lease, with results or without.
  absl::Status Run(const v1::Lease& lease, size_t output_bytes);

  bool has_results() const { return !report_.results().empty(); }
  const OpCheck& check() const { return check_; }
  // Lack of memory or a file system's error, which is held against no variant.
  const absl::Status& passing_error() const { return passing_error_; }
  const v1::OutlivedLease& outlived() const { return outlived_; }

 private:
  struct Contender {
    const OpVariant* variant;
    double error = 0;
    Elapsed check;      // Stands in if the time runs out before it is sampled.
    int64_t batch = 0;  // Calls in a sample.
  };

  absl::Status Judge(const v1::Lease& lease, size_t output_bytes);
  // In the order of their checks.
  std::vector<const OpVariant*> VariantsOf(const v1::Lease& lease) const;
  // Renews the lease, naming the variant that is about to run.
  absl::Status Announce(const OpVariant& variant);
  absl::Status Time(std::vector<Contender>& contenders, double seconds);
  absl::StatusOr<Sample> TakeSample(Contender& contender) const;
  void Fail(const OpVariant& variant, Failure failure, absl::string_view reason);

  Parts parts_;
  v1::OutlivedLease outlived_;  // What to say if the lease is lost.
  absl::Status passing_error_;
  OpCheck check_;
  v1::EndLeaseRequest report_;
};

}  // namespace kjudge
