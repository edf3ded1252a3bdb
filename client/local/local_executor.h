#pragma once

#include <memory>
#include <span>
#include <string>

#include "client/client.h"

namespace kjudge {

class BoundKernel;
class Device;

// A kernel linked into this process, ready for one problem. One thread at a time may run it.
class LocalKernel {
 public:
  LocalKernel(LocalKernel&&) noexcept;
  LocalKernel& operator=(LocalKernel&&) noexcept;
  ~LocalKernel();

  const Candidate& candidate() const { return candidate_; }

  // The output must not overlap an input.
  absl::Status Run(std::span<const InputBuffer> inputs, OutputBuffer output);

 private:
  friend class LocalExecutor;

  LocalKernel(std::shared_ptr<const Device> device, CheckedProblem problem, Candidate candidate,
              std::unique_ptr<BoundKernel> bound);

  bool FitsQuickly(std::span<const InputBuffer> inputs, OutputBuffer output) const;

  std::shared_ptr<const Device> device_;
  CheckedProblem problem_;
  Candidate candidate_;
  std::unique_ptr<BoundKernel> bound_;  // Null for the reference.
  absl::InlinedVector<size_t, 4> input_bytes_;
  size_t output_bytes_;
};

// Runs the daemon's picks in this process, on the kernels that are linked in. Link kjudge_local
// to use it. Thread-safe, and copies share their state.
class LocalExecutor {
 public:
  // Describes this process's CPU and kernels to the daemon.
  static absl::StatusOr<LocalExecutor> Create(Client client);
  // With another device; for kjudge's own tests.
  static absl::StatusOr<LocalExecutor> Create(Client client, std::shared_ptr<const Device> device);

  // The best candidate that passes its edge shapes, or the one named `kernel`; the reference when
  // no kernel can be used. Prepare again to follow later measurements.
  absl::StatusOr<LocalKernel> Prepare(const Query& query, const std::string& kernel = "") const;

  // The same from a list that the caller has. A candidate whose revision is not linked in is passed
  // over.
  absl::StatusOr<LocalKernel> Prepare(const Query& query, const RankedList& list,
                                      const std::string& kernel = "") const;

  // Prepares, runs, and returns the kernel that ran.
  absl::StatusOr<Candidate> Run(const Query& query, std::span<const InputBuffer> inputs,
                                OutputBuffer output, const std::string& kernel = "") const;

 private:
  class Registration;

  explicit LocalExecutor(std::shared_ptr<Registration> registration)
      : registration_(std::move(registration)) {}

  absl::StatusOr<LocalKernel> PrepareHere(const Query& query, const std::string& kernel) const;
  absl::StatusOr<LocalKernel> FirstUsable(const Query& query, const RankedList& list,
                                          const std::string& kernel) const;

  std::shared_ptr<Registration> registration_;
};

}  // namespace kjudge
