#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "kernels/judge/edge_check.h"
#include "kernels/judge/timing_session.h"
#include "kjudge/worker/worker.pb.h"
#include "server/worker/run_handler.h"

namespace kjudge {

// Carries out the daemon's requests on one device.
class RequestHandler {
 public:
  explicit RequestHandler(std::unique_ptr<Device> device)
      : device_(std::move(device)), runs_(*device_) {}

  // A kernel's failure goes into the reply. An error blames no kernel.
  absl::Status Handle(const worker::Request& request, std::span<const FileDescriptor> attached,
                      worker::Reply& reply);

 private:
  absl::StatusOr<const Kernel*> Resolve(const v1::ImplId& message) const;
  absl::Status Describe(bool calibrate, worker::Reply& reply) const;
  absl::Status Check(const worker::Request::Check& request, worker::Reply& reply);
  absl::Status Run(const worker::Request::Run& request, std::span<const FileDescriptor> tensors,
                   worker::Reply& reply);
  absl::Status Begin(const worker::Request::Begin& request, worker::Reply& reply);
  absl::Status Step(worker::Reply& reply);
  void End(worker::Reply& reply);

  std::unique_ptr<Device> device_;
  RunHandler runs_;
  EdgeScratches edge_scratches_;
  std::optional<TimingSession> session_;
  std::vector<const Kernel*> entrants_;
};

}  // namespace kjudge
