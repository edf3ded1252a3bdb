#include "server/metrics/http_server.h"

#include "proto/transport/pem.h"
#include "server/base/log.h"

namespace kjudge {
namespace {

class RequestStream final : public httplib::Stream {
 public:
  RequestStream(int socket, const Keyring* keyring)
      : socket_(socket), bytes_(BIO_new_socket(socket, BIO_NOCLOSE)) {
    if (keyring == nullptr) return;
    const std::shared_ptr<const Credentials> own = keyring->current();
    const TlsContext context(SSL_CTX_new(TLS_server_method()));
    SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
    ShowIdentity(*context, own->certificate, own->key);
    bytes_.reset(BIO_push(BIO_new_ssl(context.get(), /*client=*/0), bytes_.release()));
  }

  ssize_t read(char* into, size_t size) override {
    constexpr uint64_t kLongestRequest = 16 << 10;
    if (BIO_number_read(bytes_.get()) >= kLongestRequest) return -1;
    return BIO_read(bytes_.get(), into, static_cast<int>(size));
  }
  ssize_t write(const char* from, size_t size) override {
    const int count = BIO_write(bytes_.get(), from, static_cast<int>(size));
    return count > 0 ? count : -1;  // httplib would try again for ever after 0.
  }
  bool is_readable() const override { return true; }
  bool is_writable() const override { return true; }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return socket_; }

 private:
  int socket_;
  std::unique_ptr<BIO, FreedBy<BIO_free_all>> bytes_;
};

}  // namespace

// In place of httplib's pool: process_and_close_socket only starts a thread, so it needs none.
class HttpServer::AcceptingThread final : public httplib::TaskQueue {
 public:
  explicit AcceptingThread(HttpServer& server) : server_(server) {}

  void enqueue(std::function<void()> task) override { task(); }
  void on_idle() override { server_.DropOldConnections(); }
  void shutdown() override { server_.connections_.clear(); }

 private:
  HttpServer& server_;
};

absl::StatusOr<int> HttpServer::Start(const Address& address) {
  constexpr absl::StatusCode kCannot = absl::StatusCode::kFailedPrecondition;
  // httplib's own options would share the port with a second daemon.
  set_socket_options([](socket_t listener) {
    const int on = 1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });
  set_idle_interval(std::chrono::seconds(1));
  new_task_queue = [this] { return new AcceptingThread(*this); };
  if (addrinfo* found = nullptr; getaddrinfo(address.host.c_str(), nullptr, nullptr, &found) == 0) {
    freeaddrinfo(found);
  } else {
    return Error(kCannot, "cannot find the host of ", address.ToString());
  }
  const int port = address.port == 0 ? bind_to_any_port(address.host) : address.port;
  if (address.port != 0) bind_to_port(address.host, port);
  // httplib's backlog of 5 would make a burst of connections wait a second for a retry.
  if (svr_sock_ == INVALID_SOCKET || ::listen(svr_sock_, SOMAXCONN) != 0)
    return SystemError(kCannot, "listen on " + address.ToString());
  accepting_ = std::jthread([this] {
    if (listen_after_bind()) return;
    svr_sock_ = INVALID_SOCKET;  // httplib has closed it.
    LogError("the metrics page has stopped: it could not accept a connection");
  });
  return port;
}

// stop() would do nothing if the thread had yet to reach its loop.
HttpServer::~HttpServer() {
  const FileDescriptor listener(svr_sock_.exchange(INVALID_SOCKET));
  shutdown(listener.get(), SHUT_RDWR);
  accepting_ = {};
}

bool HttpServer::process_and_close_socket(socket_t socket) {
  DropOldConnections();
  Connection& connection = connections_.emplace_back();
  connection.socket = FileDescriptor(socket);
  connection.deadline = std::chrono::steady_clock::now() + std::chrono::seconds(3);
  try {
    connection.thread = std::jthread(&HttpServer::Answer, this, socket);
  } catch (const std::system_error&) {  // Out of threads.
    connections_.pop_back();
  }
  return true;
}

void HttpServer::DropOldConnections() {
  constexpr size_t kMostConnections = 128;
  const auto now = std::chrono::steady_clock::now();
  while (!connections_.empty() &&
         (connections_.size() >= kMostConnections || connections_.front().deadline < now))
    connections_.pop_front();
}

void HttpServer::Answer(int socket) {
  // A silent peer is not worth setting up TLS for.
  if (char first = 0; recv(socket, &first, 1, MSG_PEEK) == 1) {
    RequestStream stream(socket, keyring_);
    bool closed = false;
    process_request(stream, /*close_connection=*/true, closed, [](httplib::Request& request) {
      // The whole page as it is: httplib throws for some ranges, and its Brotli is slow.
      request.ranges.clear();
      request.headers.erase("Accept-Encoding");
    });
  }
  shutdown(socket, SHUT_RDWR);
}

}  // namespace kjudge
