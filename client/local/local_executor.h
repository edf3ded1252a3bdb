#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "client/client.h"
#include "kernels/base/limits.h"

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

  // On host memory, which a GPU copies in and out. The output must not overlap an input. A sample
  // of the first run's outputs is checked: DATA_LOSS means that it was wrong, and that Prepare will
  // now give another kernel.
  absl::Status Run(std::span<const InputBuffer> inputs, OutputBuffer output);

  // For CUDA: queues the kernel on the caller's cudaStream_t and device memory, and returns at
  // once. Null is the legacy default stream. This object may hold copies of the inputs, so keep it,
  // and keep it to that stream, until the stream has done the work.
  absl::Status Enqueue(std::span<const InputBuffer> inputs, OutputBuffer output, void* stream);

 private:
  friend class LocalExecutor;

  LocalKernel(std::shared_ptr<const Device> device, CheckedProblem problem, Candidate candidate,
              std::unique_ptr<BoundKernel> bound);

  using Starts = std::array<const void*, kMaxOperands>;
  absl::Status CheckTensors(std::span<const InputBuffer> inputs, OutputBuffer output,
                            Starts& starts) const;

  std::shared_ptr<const Device> device_;
  CheckedProblem problem_;
  Candidate candidate_;
  std::unique_ptr<BoundKernel> bound_;  // Null for the reference.
  absl::InlinedVector<size_t, 4> input_bytes_;
  size_t output_bytes_;
  bool inputs_on_host_ = true;
  // Empty once a run has passed it.
  std::function<absl::Status(std::span<const void* const> inputs, const void* output,
                             std::chrono::nanoseconds run_time)>
      check_run_;
};

// Runs the daemon's picks in this process, on the kernels that are linked in. Link kjudge_local
// to use it. Thread-safe, and copies share their state.
class LocalExecutor {
 public:
  // Describes one of this process's devices, and its kernels, to the daemon: "cpu", "cuda:0", or a
  // backend for its first device. NOT_FOUND says why there is none such.
  static absl::StatusOr<LocalExecutor> Create(Client client, const std::string& device = "cpu");
  // With another device; for kjudge's own tests.
  static absl::StatusOr<LocalExecutor> Create(Client client, std::shared_ptr<const Device> device,
                                              const std::string& name = "");

  // The best candidate that passes its edge shapes, or the one named `kernel`; on a CPU, the
  // reference when no kernel can be used. Prepare again to follow later measurements.
  absl::StatusOr<LocalKernel> Prepare(const Query& query, const std::string& kernel = "") const;

  // The same from a list that the caller has. A candidate whose revision is not linked in is passed
  // over.
  absl::StatusOr<LocalKernel> Prepare(const Query& query, const RankedList& list,
                                      const std::string& kernel = "") const;

  // Prepares, runs, and returns the kernel that ran.
  absl::StatusOr<Candidate> Run(const Query& query, std::span<const InputBuffer> inputs,
                                OutputBuffer output, const std::string& kernel = "") const;

  // Both for the kernel with this identity, and no other.
  absl::StatusOr<LocalKernel> Prepare(const Query& query, const ImplId& kernel) const;
  absl::StatusOr<Candidate> Run(const Query& query, std::span<const InputBuffer> inputs,
                                OutputBuffer output, const ImplId& kernel) const;

 private:
  class Registration;

  explicit LocalExecutor(std::shared_ptr<Registration> registration)
      : registration_(std::move(registration)) {}

  absl::StatusOr<std::string> NameHere(const Query& query, const ImplId& kernel) const;
  absl::StatusOr<LocalKernel> PrepareHere(const Query& query, const std::string& kernel) const;
  absl::StatusOr<LocalKernel> FirstUsable(const Query& query, const RankedList& list,
                                          const std::string& kernel) const;

  std::shared_ptr<Registration> registration_;
};

}  // namespace kjudge
