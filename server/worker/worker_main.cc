#include "server/worker/worker_main.h"

#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <iostream>
#include <new>
#include <thread>

#include "proto/worker_channel.h"
#include "server/worker/request_handler.h"

namespace kjudge {
namespace {

// On a thread of its own, because the main one may be inside a kernel that never returns.
void ExitWithDaemon() {
  std::thread([] {
    pollfd socket{.fd = kWorkerSocket, .events = POLLRDHUP};
    while (poll(&socket, 1, -1) <= 0) {
    }
    _exit(0);
  }).detach();
}

// BLIS aborts, OpenMP exits, and other libraries follow a null pointer when the system refuses them
// something. That is no kernel's fault.
void TellShortagesFromCrashes() {
  for (const int fault : {SIGABRT, SIGSEGV}) {
    std::ignore = std::signal(fault, [](int signal) {
      if (errno == ENOMEM) _exit(kOutOfResourcesStatus);
      std::ignore = std::signal(signal, SIG_DFL);
      std::ignore = std::raise(signal);
    });
  }
  std::ignore = std::atexit([] {
    if (errno == ENOMEM || errno == EAGAIN) _exit(kOutOfResourcesStatus);
  });
}

// Runs tend to follow each other. A worker that sleeps between them often wakes on another core,
// away from the caches that hold its operands.
void LingerForNextRun() {
  const auto until = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
  pollfd socket{.fd = kWorkerSocket, .events = POLLIN};
  while (poll(&socket, 1, 0) == 0 && std::chrono::steady_clock::now() < until) {
    std::this_thread::yield();
  }
}

class WorkerLoop {
 public:
  WorkerLoop(const std::vector<Backend>& backends, const std::string& name) : backends_(backends) {
    absl::StatusOr<std::unique_ptr<Device>> device = OpenDevice(backends, name);
    opened_ = device.status();
    if (device.ok()) handler_.emplace(*std::move(device));
  }

  void Serve() {
    for (worker::Request request;;) {
      std::vector<FileDescriptor> attached;
      if (!ReceiveFrame(kWorkerSocket, request, attached)) return;
      worker::Reply reply;
      errno = 0;
      const absl::Status status = Handle(request, attached, reply);
      reply.set_code(static_cast<int>(status.code()));
      reply.set_message(std::string(status.message()));
      // Without destructors, which might wait for a lost device.
      if (!SendFrame(kWorkerSocket, reply) || !reply.lost().empty()) _exit(0);
      attached.clear();
      if (request.has_run()) LingerForNextRun();
    }
  }

 private:
  absl::Status Handle(const worker::Request& request, std::span<const FileDescriptor> attached,
                      worker::Reply& reply) {
    if (request.has_list()) return List(request.list().backend(), reply);
    if (!handler_) return opened_;
    try {
      return handler_->Handle(request, attached, reply);
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("the worker ran out of memory");
    }
  }

  absl::Status List(const std::string& name, worker::Reply& reply) const {
    for (const Backend& backend : backends_) {
      if (name.empty()) reply.add_names(backend.name);
      if (name != backend.name) continue;
      KJ_ASSIGN_OR_RETURN(const std::vector<std::string> devices, backend.list());
      reply.mutable_names()->Add(devices.begin(), devices.end());
    }
    return absl::OkStatus();
  }

  const std::vector<Backend>& backends_;
  absl::Status opened_;
  std::optional<RequestHandler> handler_;
};

}  // namespace

int WorkerMain(int argc, char** argv, const std::vector<Backend>& backends) {
  const std::vector<std::string> arguments(argv, argv + argc);
  struct stat socket = {};
  if (arguments.size() != 3 || arguments[1] != "--device" || fstat(kWorkerSocket, &socket) != 0 ||
      !S_ISSOCK(socket.st_mode)) {
    std::cerr
        << "This program drives one device for kjudged, which starts it. Run kjudged instead.\n";
    return 2;
  }
  ExitWithDaemon();
  TellShortagesFromCrashes();
  WorkerLoop(backends, arguments[2]).Serve();
  return 0;
}

}  // namespace kjudge
