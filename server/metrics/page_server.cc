#include "server/metrics/page_server.h"

#include <netdb.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "proto/transport/pem.h"

namespace kjudge {
namespace {

absl::StatusOr<FileDescriptor> ListenOn(const Address& address) {
  constexpr absl::StatusCode kCannot = absl::StatusCode::kFailedPrecondition;
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &wanted, &first) != 0)
    return Error(kCannot, "cannot find the host of ", address.ToString());
  const std::unique_ptr<addrinfo, FreedBy<freeaddrinfo>> found(first);
  FileDescriptor listener(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  if (listener && setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
      bind(listener.get(), found->ai_addr, found->ai_addrlen) == 0 &&
      listen(listener.get(), SOMAXCONN) == 0) {
    return listener;
  }
  return SystemError(kCannot, "listen on " + address.ToString());
}

// One connection's bytes, until a deadline that a slow peer cannot put off.
class PageLink {
 public:
  PageLink(int link, int stopping, const Keyring* keyring)
      : link_(link), stopping_(stopping), bytes_(BIO_new_socket(link, BIO_NOCLOSE)) {
    if (keyring == nullptr) return;
    const std::shared_ptr<const Credentials> own = keyring->current();
    const TlsContext context(SSL_CTX_new(TLS_server_method()));
    SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
    ShowIdentity(*context, own->certificate, own->key);
    bytes_.reset(BIO_push(BIO_new_ssl(context.get(), /*client=*/0), bytes_.release()));
  }

  // Up to the blank line.
  std::optional<std::string> ReadHead() {
    constexpr size_t kLongest = 16 << 10;
    std::string head;
    for (std::array<char, 2048> block{}; head.size() < kLongest;) {
      const int count = BIO_read(bytes_.get(), block.data(), block.size());
      if (count > 0) {
        head.append(block.data(), count);
      } else if (!AwaitRetry()) {
        break;
      }
      if (const size_t end = head.find("\r\n\r\n"); end != std::string::npos)
        return head.substr(0, end);
    }
    return std::nullopt;
  }

  void Write(absl::string_view text) {
    while (!text.empty()) {
      const int count = BIO_write(bytes_.get(), text.data(), static_cast<int>(text.size()));
      if (count > 0) {
        text.remove_prefix(count);
      } else if (!AwaitRetry()) {
        return;
      }
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool AwaitRetry() const {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now());
    if (!BIO_should_retry(bytes_.get()) || left.count() <= 0) return false;
    std::array<pollfd, 2> awaited = {{{link_, POLLIN}, {stopping_, POLLIN}}};
    if (BIO_should_write(bytes_.get())) awaited[0].events = POLLOUT;
    return poll(awaited.data(), awaited.size(), static_cast<int>(left.count())) > 0 &&
           awaited[1].revents == 0;
  }

  int link_;
  int stopping_;
  std::unique_ptr<BIO, FreedBy<BIO_free_all>> bytes_;
  Clock::time_point deadline_ = Clock::now() + std::chrono::seconds(3);
};

PageServer::Request ParseHead(absl::string_view head) {
  const std::vector<absl::string_view> lines = absl::StrSplit(head, "\r\n");
  const std::pair<std::string, std::string> words = absl::StrSplit(lines[0], ' ');
  PageServer::Request request{words.first, words.second.substr(0, words.second.find('?'))};
  for (const absl::string_view line : lines) {
    constexpr absl::string_view kHeader = "authorization:";
    if (absl::StartsWithIgnoreCase(line, kHeader))
      request.authorization = std::string(absl::StripAsciiWhitespace(line.substr(kHeader.size())));
  }
  return request;
}

}  // namespace

absl::StatusOr<std::unique_ptr<PageServer>> PageServer::Start(const Address& address,
                                                              const Keyring* keyring,
                                                              Handler handler) {
  KJ_ASSIGN_OR_RETURN(FileDescriptor listener, ListenOn(address));
  return std::unique_ptr<PageServer>(
      new PageServer(std::move(listener), keyring, std::move(handler)));
}

PageServer::PageServer(FileDescriptor listener, const Keyring* keyring, Handler handler)
    : listener_(std::move(listener)),
      stopping_(eventfd(0, EFD_CLOEXEC)),
      keyring_(keyring),
      handler_(std::move(handler)) {
  constexpr int kThreads = 4;
  for (int i = 0; i < kThreads; ++i) threads_.emplace_back([this] { AcceptUntilStopped(); });
}

PageServer::~PageServer() { eventfd_write(stopping_.get(), 1); }

int PageServer::port() const {
  sockaddr_in6 name{};  // An IPv4 address has its port in the same place.
  socklen_t size = sizeof(name);
  getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&name), &size);
  return ntohs(name.sin6_port);
}

void PageServer::AcceptUntilStopped() const {
  std::array<pollfd, 2> awaited = {{{listener_.get(), POLLIN}, {stopping_.get(), POLLIN}}};
  while (poll(awaited.data(), awaited.size(), -1) < 0 || awaited[1].revents == 0) {
    const FileDescriptor link(
        accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (link) {
      Answer(link.get());
    } else if (errno != EAGAIN) {  // Out of descriptors, say.
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  }
}

void PageServer::Answer(int link) const {
  ERR_clear_error();
  PageLink peer(link, stopping_.get(), keyring_);
  if (const std::optional<std::string> head = peer.ReadHead())
    peer.Write(handler_(ParseHead(*head)));
}

}  // namespace kjudge
