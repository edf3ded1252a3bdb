#include "server/running/buffer_server.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>

#include "kernels/base/host.h"
#include "kernels/base/limits.h"
#include "kernels/base/text.h"
#include "proto/transport/descriptors.h"

namespace kjudge {

class BufferServer::Session {
 public:
  Session(FileDescriptor socket, pid_t process, const Parts& parts)
      : process_(process),
        link_(std::make_shared<Link>(std::move(socket))),
        session_(parts, kMaxPacketDataBytes, [link = link_] { return link->HasHungUp(); }) {}

  ~Session() { shutdown(link_->socket.get(), SHUT_RDWR); }

  pid_t process() const { return process_; }
  void Refuse(absl::Status why) { refusal_ = std::move(why); }

  // Takes one packet. False when the connection is over.
  bool Receive(std::span<char> space) {
    std::vector<FileDescriptor> attached;
    const ssize_t count =
        ReceiveWithDescriptors(link_->socket.get(), space, attached, MSG_DONTWAIT | MSG_TRUNC);
    if (count < 0 && errno == EAGAIN) return true;
    // Replies could not be told apart if a request came before the last one's.
    if (count <= 0 || link_->busy.exchange(true)) return false;
    if (!refusal_.ok()) {
      link_->Answer(BufferSession::ReplyWith(refusal_));
      return false;
    }
    v1::BufferRequest request;
    if (count > std::ssize(space)) {
      link_->Answer(BufferSession::ReplyWith(
          Invalid("the request is above the limit of ", FormatBytes(std::ssize(space)))));
    } else if (!request.ParseFromArray(space.data(), static_cast<int>(count))) {
      link_->Answer(
          BufferSession::ReplyWith(Invalid("the packet is not a kjudge.v1.BufferRequest")));
    } else {
      session_.Handle(request, std::move(attached),
                      [link = link_](v1::BufferReply reply) { link->Answer(std::move(reply)); });
    }
    return true;
  }

 private:
  // Outlives the session until its run ends, so that the reply cannot reach a reused descriptor.
  struct Link {
    explicit Link(FileDescriptor connected) : socket(std::move(connected)) {}

    void Answer(v1::BufferReply reply) {
      // An empty packet would read as the end of the connection.
      if (reply.ByteSizeLong() == 0) reply.set_message("ok");
      busy = false;
      if (SendWithDescriptors(socket.get(), reply.SerializeAsString(), {}, MSG_DONTWAIT) < 0) {
        shutdown(socket.get(), SHUT_RDWR);
      }
    }

    bool HasHungUp() const {
      pollfd end{.fd = socket.get(), .events = POLLRDHUP};
      return poll(&end, 1, 0) > 0;
    }

    FileDescriptor socket;
    std::atomic<bool> busy = false;
  };

  pid_t process_;
  absl::Status refusal_;  // The answer to its first request, and its end.
  std::shared_ptr<Link> link_;
  BufferSession session_;
};

BufferServer::BufferServer(const Parts& parts)
    : parts_(parts), epoll_(epoll_create1(EPOLL_CLOEXEC)), stop_event_(eventfd(0, EFD_CLOEXEC)) {}

absl::StatusOr<std::unique_ptr<BufferServer>> BufferServer::Start(
    const Parts& parts, const std::vector<std::string>& paths) {
  std::unique_ptr<BufferServer> server(new BufferServer(parts));
  if (!server->Watch(server->stop_event_.get())) {
    return SystemError(absl::StatusCode::kResourceExhausted, "wait for clients");
  }
  for (const std::string& path : paths) KJ_RETURN_IF_ERROR(server->Listen(path));
  server->thread_ = std::thread(&BufferServer::Serve, server.get());
  return server;
}

BufferServer::~BufferServer() {
  eventfd_write(stop_event_.get(), 1);
  if (thread_.joinable()) thread_.join();
  for (const std::string& path : paths_) unlink(path.c_str());
}

bool BufferServer::Watch(int fd) const {
  epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0;
}

absl::Status BufferServer::Listen(const std::string& path) {
  if (struct stat found = {}; lstat(path.c_str(), &found) == 0 && S_ISSOCK(found.st_mode)) {
    unlink(path.c_str());
  }
  sockaddr_un name{.sun_family = AF_UNIX};
  path.copy(name.sun_path, sizeof(name.sun_path) - 1);
  FileDescriptor listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&name), sizeof(name)) != 0 ||
      chmod(path.c_str(), 0600) != 0 || listen(listener.get(), SOMAXCONN) != 0 ||
      !Watch(listener.get())) {
    return SystemError(absl::StatusCode::kFailedPrecondition, "listen on " + path);
  }
  paths_.push_back(path);
  listeners_.push_back(std::move(listener));
  return absl::OkStatus();
}

void BufferServer::Serve() {
  std::vector<char> space(kMaxPacketBytes);
  for (;;) {
    // One at a time, since handling an event can close the descriptor of the next.
    epoll_event event{};
    if (epoll_wait(epoll_.get(), &event, 1, -1) != 1) continue;
    const int fd = event.data.fd;
    if (fd == stop_event_.get()) return;
    const auto session = sessions_.find(fd);
    if (session == sessions_.end()) {
      Accept(fd);
    } else if (!session->second->Receive(space)) {
      epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
      sessions_.erase(session);
    }
  }
}

void BufferServer::Accept(int listener) {
  FileDescriptor connected(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
  const int fd = connected.get();
  if (!connected) {
    // Out of descriptors, the listener would stay ready.
    if (errno != EAGAIN) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return;
  }
  ucred peer{};
  socklen_t size = sizeof(peer);
  getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  // Processes of another PID namespace are all 0.
  const auto held = std::ranges::count_if(sessions_, [&peer](const auto& entry) {
    return peer.pid != 0 && entry.second->process() == peer.pid;
  });
  // A few more are kept until they can be told why.
  if (sessions_.size() >= kMaxConnections || held / 2 >= kMaxConnectionsOfProcess || !Watch(fd))
    return;
  sessions_[fd] = std::make_unique<Session>(std::move(connected), peer.pid, parts_);
  if (held < kMaxConnectionsOfProcess) return;
  sessions_[fd]->Refuse(Error(absl::StatusCode::kResourceExhausted,
                              "this process is at its limit of ", kMaxConnectionsOfProcess,
                              " connections for shared buffers"));
}

}  // namespace kjudge
