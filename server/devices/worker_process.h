#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <span>
#include "kernels/base/file_descriptor.h"
#include "kernels/core/measurement.h"
#include "kjudge/worker/worker.pb.h"

namespace kjudge {

// How a call to a worker ended.
struct WorkerOutcome {
  std::optional<worker::Reply> reply;  // Without one, the worker is gone.
  // Then: kCrash or kHang, or kNone when the running kernel is not the likely cause.
  Failure fault = Failure::kNone;
  std::string how;  // "crashed with SIGSEGV".
};

// Asked ten times a second during a long call; true gives the call up, blaming no kernel.
using Interrupt = std::function<bool()>;

// One child process. Destroying this kills it.
class WorkerProcess {
 public:
  // A call gives up when `stop_fd` becomes readable.
  static absl::StatusOr<std::unique_ptr<WorkerProcess>> Spawn(const std::string& program,
                                                              const std::string& device,
                                                              int stop_fd);
  ~WorkerProcess();

  // Time that the worker spends waiting for a CPU does not count towards `timeout`.
  WorkerOutcome Call(const worker::Request& request, std::chrono::nanoseconds timeout,
                     std::span<const int> attached = {}, const Interrupt& interrupt = nullptr);

  pid_t pid() const { return pid_; }

 private:
  WorkerProcess(pid_t pid, FileDescriptor socket, int stop_fd)
      : pid_(pid), socket_(std::move(socket)), stop_fd_(stop_fd) {}

  std::optional<WorkerOutcome> AwaitReply(std::chrono::nanoseconds timeout,
                                          const Interrupt& interrupt);
  bool IsSuspended() const;
  WorkerOutcome Reap();

  pid_t pid_;
  FileDescriptor socket_;
  int stop_fd_;
};

}  // namespace kjudge
