#include "proto/transport/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/base/file_descriptor.h"
#include "kernels/base/host.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

bool ContinuesAPath(absl::string_view before, absl::string_view part) {
  if (!absl::StartsWith(before, "unix:") && !absl::StrContains(before, '/')) return false;
  part = absl::StripAsciiWhitespace(part);
  return !part.empty() && part[0] != '/' && part[0] != '.' && !absl::StrContains(part, ':');
}

// A batch job inherits the runtime directory of a login, which its own node does not have.
bool CanHoldASocket(const std::filesystem::path& directory) {
  return access(directory.c_str(), W_OK) == 0 ||
         (errno == ENOENT && access(directory.parent_path().c_str(), W_OK) == 0);
}

}  // namespace

absl::StatusOr<Address> Address::Parse(absl::string_view text) {
  absl::string_view rest = text;
  const auto malformed = [text] {
    return Invalid(Quoted(text), " is not an address such as unix:PATH or 127.0.0.1:7070");
  };
  if (absl::ConsumePrefix(&rest, "unix:") ||
      (absl::StrContains(rest, '/') && !absl::StrContains(rest, "://"))) {
    if (rest.empty()) return malformed();
    std::error_code ignored;
    const std::string path =
        std::filesystem::absolute(std::string(rest), ignored).lexically_normal();
    constexpr size_t kLongest = sizeof(sockaddr_un::sun_path) - 1;
    if (path.size() > kLongest) {
      return Invalid("the socket path ", path, " is above the limit of ", kLongest, " bytes");
    }
    return Address{.path = path};
  }
  const size_t colon = rest.rfind(':');
  int port = 0;
  if (colon == 0 || colon == absl::string_view::npos || absl::StrContains(rest, '/') ||
      !absl::SimpleAtoi(rest.substr(colon + 1), &port) || port < 0 || port > 65535) {
    return malformed();
  }
  const absl::string_view host =
      absl::StripSuffix(absl::StripPrefix(rest.substr(0, colon), "["), "]");
  // By number, so that both ends mean one socket whatever the resolver prefers.
  return Address{.host = host == "localhost" ? "127.0.0.1" : std::string(host),
                 .port = port,
                 .written_as_localhost = host == "localhost"};
}

absl::StatusOr<std::vector<Address>> Address::ParseList(absl::string_view text) {
  std::vector<std::string> items;
  for (const absl::string_view part : absl::StrSplit(text, ',')) {
    if (!items.empty() && ContinuesAPath(items.back(), part)) {
      absl::StrAppend(&items.back(), ",", part);
    } else {
      items.emplace_back(part);
    }
  }
  std::vector<Address> addresses;
  for (const std::string& item : items) {
    const absl::string_view trimmed = absl::StripAsciiWhitespace(item);
    if (trimmed.empty()) return Invalid(Quoted(text), " has an empty address in it");
    KJ_ASSIGN_OR_RETURN(addresses.emplace_back(), Parse(trimmed));
  }
  return addresses;
}

bool Address::IsLoopback() const {
  if (in_addr v4{}; inet_pton(AF_INET, host.c_str(), &v4) == 1)
    return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  in6_addr v6{};
  return inet_pton(AF_INET6, host.c_str(), &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6);
}

bool Address::IsListening() const {
  sockaddr_un name{.sun_family = AF_UNIX};
  path.copy(name.sun_path, sizeof(name.sun_path) - 1);
  const FileDescriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&name), sizeof(name)) == 0 ||
         errno == EAGAIN;
}

std::string Address::ToString() const {
  if (!path.empty()) return "unix:" + path;
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

std::string Address::ToGrpcTarget() const {
  if (path.empty()) return ToString();
  std::string uri = "unix:";
  for (const char c : path) {
    if (absl::ascii_isalnum(c) || absl::StrContains("/._-", c)) {
      uri.push_back(c);
    } else {
      absl::StrAppend(&uri, "%", absl::Hex(static_cast<unsigned char>(c), absl::kZeroPad2));
    }
  }
  return uri;
}

std::string Address::BufferSocketPath() const {
  const std::string beside = path + ".buffers";
  return path.empty() || beside.size() >= sizeof(sockaddr_un::sun_path) ? "" : beside;
}

absl::StatusOr<Address> DefaultAddress() {
  const std::string runtime = Environment("XDG_RUNTIME_DIR");
  const std::string directory =
      CanHoldASocket(runtime) ? runtime + "/kjudge" : absl::StrCat("/tmp/kjudge-", getuid());
  struct stat found = {};
  if (lstat(directory.c_str(), &found) == 0 && found.st_uid != getuid()) {
    return Error(absl::StatusCode::kPermissionDenied, directory,
                 " belongs to another user; name an address, or set XDG_RUNTIME_DIR");
  }
  return Address::Parse("unix:" + directory + "/kjudged.sock");
}

}  // namespace kjudge
