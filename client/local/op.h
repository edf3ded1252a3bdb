#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/client.h"

namespace kjudge {

struct OpVariant {
  std::string name;
  // Any text that changes when the variant does, since its source cannot be read at run time.
  std::string revision;
  // Fills the whole output, without reading it. An error or an exception fails the variant on
  // that problem, but for RESOURCE_EXHAUSTED, std::bad_alloc and std::system_error. It must not
  // communicate with other ranks, since only one of them tunes.
  std::function<absl::Status(const CheckedProblem&, std::span<const InputBuffer>, OutputBuffer)>
      run;
};

struct OpOptions {
  // How to compare outputs. By default that is found from the reference's: as the narrowest floats
  // that it reads as, or else byte for byte.
  std::optional<DType> output_dtype;
  // The largest difference from the reference, over its largest magnitude but for masks such as
  // -1e9. By default floats may differ by a few roundings, and integers not at all.
  std::optional<double> max_error;
  // The most variants to run for one problem, and the most seconds to take. By default they are
  // KJUDGE_TRIALS and KJUDGE_BUDGET. See docs/search.md.
  std::optional<int64_t> trials;
  std::optional<double> budget_seconds;
};

// An external op on host memory: the caller's own variants, checked against the first and timed
// once for all processes. Link kjudge_local to use it. Thread-safe, and copies share their state.
class Op {
 public:
  // `name` has a dot in it. This makes no call to the daemon.
  static absl::StatusOr<Op> Create(Client client, std::string name, std::vector<OpVariant> variants,
                                   const OpOptions& options = {});

  // Runs the pick. On a new problem it first waits for tuning, or tunes on copies of the inputs.
  // After that it makes no call to the daemon.
  absl::Status Run(const Query& query, std::span<const InputBuffer> inputs,
                   OutputBuffer output) const;

  // The variant that Run would use, tuning likewise.
  absl::StatusOr<Candidate> Pick(const Query& query, std::span<const InputBuffer> inputs,
                                 size_t output_bytes) const;

 private:
  class State;

  explicit Op(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace kjudge
