#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <span>
#include "absl/functional/function_ref.h"
#include "server/devices/worker_process.h"

namespace kjudge {

// The reply, or the error that it carries.
absl::StatusOr<worker::Reply> Unwrap(worker::Reply reply);

// Keeps a worker for one device, starting a fresh one when a call finds none, and decides when a
// lost worker is a kernel's fault. One thread at a time may use it, except for Stop.
class Supervisor {
 public:
  // Gets each fresh worker before any call does, to learn what it offers.
  using Greeter = std::function<absl::Status(WorkerProcess&)>;

  Supervisor(std::string program, std::string device, Greeter greet);

  // Calls hold this lock, which workers that drive one physical device share.
  void ShareHardware(std::shared_ptr<std::mutex> lock) { hardware_ = std::move(lock); }

  // An error means that no worker could be started.
  absl::StatusOr<WorkerOutcome> Call(const worker::Request& request,
                                     std::chrono::nanoseconds timeout,
                                     std::span<const int> attached = {},
                                     const Interrupt& interrupt = nullptr);

  // Makes attempts until one gets a reply. A fault that recurs in the fresh worker that follows
  // it becomes the reply's failure. With `suspected`, the first fault has already happened.
  absl::StatusOr<worker::Reply> Judge(absl::FunctionRef<absl::StatusOr<WorkerOutcome>()> attempt,
                                      bool suspected = false);

  // Changes when the worker is lost, and its timing session with it.
  int64_t losses() const { return losses_; }
  void Discard();

  // Ends the call in progress and fails all later ones.
  void Stop();

 private:
  bool stopped() const;

  std::string program_;
  std::string device_;
  Greeter greet_;
  FileDescriptor stop_event_;
  std::shared_ptr<std::mutex> hardware_ = std::make_shared<std::mutex>();
  std::unique_ptr<WorkerProcess> process_;
  int64_t losses_ = 0;
};

// For requests that run no kernel.
inline constexpr std::chrono::seconds kHousekeepingTimeout{60};

absl::StatusOr<std::vector<std::string>> ListWorkerDevices(const std::string& program);

absl::Status StoppingError();

}  // namespace kjudge
