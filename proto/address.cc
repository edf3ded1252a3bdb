#include "proto/address.h"

#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "kernels/core/host.h"
#include "kernels/core/text.h"

namespace kjudge {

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
  return Address{.host = host == "localhost" ? "127.0.0.1" : std::string(host), .port = port};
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
      runtime.empty() ? absl::StrCat("/tmp/kjudge-", getuid()) : runtime + "/kjudge";
  struct stat found = {};
  if (lstat(directory.c_str(), &found) == 0 && found.st_uid != getuid()) {
    return Error(absl::StatusCode::kPermissionDenied, directory,
                 " belongs to another user; name an address, or set XDG_RUNTIME_DIR");
  }
  return Address::Parse("unix:" + directory + "/kjudged.sock");
}

}  // namespace kjudge
