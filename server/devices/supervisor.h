#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "server/devices/hardware.h"
#include "server/devices/memory_gauge.h"
#include "server/devices/worker_process.h"

namespace kjudge {

// The reply, or the error that it carries.
absl::StatusOr<worker::Reply> Unwrap(worker::Reply reply);

// Whether a worker is still the one that was asked to hold something.
struct WorkerLife {
  std::atomic<bool> over = false;
  std::string how;  // Set before `over`: "crashed with SIGSEGV".
};

// Keeps a worker for one device, starting a fresh one when a call finds none, and decides when a
// lost worker is a kernel's fault. One thread at a time may use it, except for Stop and the
// accessors.
class Supervisor {
 public:
  // Gets each fresh worker before any call does, to learn what it offers.
  using Greeter = std::function<absl::Status(WorkerProcess&)>;

  // The log calls it "the worker for PURPOSE".
  Supervisor(std::string program, std::string device, std::string purpose, Greeter greet);

  // Calls take turns with those of other workers that drive the same physical device.
  void ShareHardware(std::shared_ptr<Hardware> hardware) { hardware_ = std::move(hardware); }
  Hardware& hardware() const { return *hardware_; }
  const MemoryGauge& memory() const { return memory_; }

  // An error means that no worker could be started.
  absl::StatusOr<WorkerOutcome> Call(const worker::Request& request,
                                     std::chrono::nanoseconds timeout,
                                     std::span<const int> attached = {},
                                     const Interrupt& interrupt = nullptr);

  // Makes attempts until one gets a reply. A fault that recurs in the fresh worker that follows
  // it becomes the reply's failure. With `suspected`, the first fault has already happened.
  absl::StatusOr<worker::Reply> Judge(absl::FunctionRef<absl::StatusOr<WorkerOutcome>()> attempt,
                                      bool suspected = false);
  // The same where an attempt is one request.
  absl::StatusOr<worker::Reply> Judge(const worker::Request& request,
                                      std::chrono::nanoseconds timeout, bool suspected = false) {
    return Judge([&] { return Call(request, timeout); }, suspected);
  }

  // Changes when the worker is lost, and its timing session with it.
  int64_t losses() const { return losses_; }
  void Discard(const std::string& how = "was restarted");
  bool has_worker() const { return process_ != nullptr; }
  // While this is held, no call is interrupted, since that would cost the worker and its buffers.
  std::shared_ptr<const WorkerLife> KeepWorker() const { return life_; }
  bool is_kept() const { return life_.use_count() > 1; }

  // Ends the call in progress and fails all later ones.
  void Stop();

 private:
  bool stopped() const;

  std::string program_;
  std::string device_;
  std::string purpose_;
  Greeter greet_;
  FileDescriptor stop_event_;
  std::shared_ptr<Hardware> hardware_ = std::make_shared<Hardware>();
  MemoryGauge memory_;
  std::shared_ptr<WorkerLife> life_ = std::make_shared<WorkerLife>();
  std::unique_ptr<WorkerProcess> process_;
  std::atomic<int64_t> losses_ = 0;
};

// For requests that run no kernel.
inline constexpr std::chrono::seconds kHousekeepingTimeout{60};

absl::Status StoppingError();

}  // namespace kjudge
