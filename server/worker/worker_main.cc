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

// BLIS aborts, and OpenMP exits, when the system refuses them something. That is no kernel's fault.
void TellShortagesFromCrashes() {
  std::ignore = std::signal(SIGABRT, [](int signal) {
    if (errno == ENOMEM) _exit(kOutOfResourcesStatus);
    std::ignore = std::signal(signal, SIG_DFL);
    std::ignore = std::raise(signal);
  });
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
  WorkerLoop(const std::vector<DeviceFactory>& devices, const std::string& name)
      : devices_(devices) {
    const auto factory = std::ranges::find(devices, name, &DeviceFactory::name);
    if (factory != devices.end()) handler_.emplace(factory->make());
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
      if (!SendFrame(kWorkerSocket, reply)) return;
      attached.clear();
      if (request.has_run()) LingerForNextRun();
    }
  }

 private:
  absl::Status Handle(const worker::Request& request, std::span<const FileDescriptor> attached,
                      worker::Reply& reply) {
    if (request.has_list()) {
      for (const DeviceFactory& device : devices_) reply.add_devices(device.name);
      return absl::OkStatus();
    }
    if (!handler_) return absl::NotFoundError("the worker has no such device");
    try {
      return handler_->Handle(request, attached, reply);
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("the worker ran out of memory");
    }
  }

  const std::vector<DeviceFactory>& devices_;
  std::optional<RequestHandler> handler_;
};

}  // namespace

int WorkerMain(int argc, char** argv, const std::vector<DeviceFactory>& devices) {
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
  WorkerLoop(devices, arguments[2]).Serve();
  return 0;
}

}  // namespace kjudge
