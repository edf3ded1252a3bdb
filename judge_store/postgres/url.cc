#include "judge_store/postgres/url.h"

#include <libpq-fe.h>

#include <map>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace kjudge {
namespace {

using UrlParts = std::map<std::string, std::string>;

absl::Status MalformedUrl(absl::string_view how) {
  return Invalid("the store's URL is malformed: ", how,
                 ". Write postgresql://USER@HOST:PORT/DATABASE, and percent-encode any @, / or % "
                 "in a password");
}

absl::StatusOr<UrlParts> ParseUrl(const std::string& url) {
  if (!url.starts_with("postgresql://") && !url.starts_with("postgres://"))
    return MalformedUrl("it does not start with postgresql://");
  char* error = nullptr;
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(url.c_str(), &error), PQconninfoFree);
  if (options == nullptr) {
    const std::string message = error == nullptr ? "out of memory" : error;
    PQfreemem(error);
    // libpq ends these with the offending text, which may be the password.
    const size_t quoted = std::min(message.find(": \""), message.find(" at position"));
    return MalformedUrl(message.starts_with("unexpected character")
                            ? "it has an unexpected character"
                            : absl::StripAsciiWhitespace(message.substr(0, quoted)));
  }
  UrlParts parts;
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr) parts[option->keyword] = option->val;
  }
  return parts;
}

}  // namespace

absl::StatusOr<std::string> DescribePostgresUrl(const std::string& url) {
  KJ_ASSIGN_OR_RETURN(UrlParts parts, ParseUrl(url));
  // An unescaped @ or / puts pieces of the password here.
  if (absl::StrContains(parts["host"] + parts["port"] + parts["dbname"], '@'))
    return MalformedUrl("its host or database has an @");
  std::vector<std::string> hosts = absl::StrSplit(parts["host"], ',');
  const std::vector<std::string> ports = absl::StrSplit(parts["port"], ',');
  for (size_t i = 0; i < hosts.size(); ++i) {
    const std::string& port = ports[std::min(i, ports.size() - 1)];
    if (absl::StrContains(hosts[i], ':')) hosts[i] = absl::StrCat("[", hosts[i], "]");
    if (port.empty()) continue;
    if (int number = 0; !absl::SimpleAtoi(port, &number) || number < 1 || number > 65535)
      return MalformedUrl("a port is not a number from 1 to 65535");
    absl::StrAppend(&hosts[i], ":", port);
  }
  return absl::StrCat("postgresql://", parts["user"], parts["user"].empty() ? "" : "@",
                      absl::StrJoin(hosts, ","), "/", parts["dbname"]);
}

std::vector<PostgresHost> HostsOf(const std::string& url) {
  UrlParts parts = ParseUrl(url).value_or(UrlParts{});
  const std::vector<std::string> names = absl::StrSplit(parts["host"], ',');
  const std::vector<std::string> addresses = absl::StrSplit(parts["hostaddr"], ',');
  const std::vector<std::string> ports = absl::StrSplit(parts["port"], ',');
  if (names.size() == 1) return {{}};
  std::vector<PostgresHost> hosts;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string& port = ports[std::min(i, ports.size() - 1)];
    hosts.push_back({names[i], i < addresses.size() ? addresses[i] : "",
                     port.empty() && ports.size() > 1 ? "5432" : port});
  }
  return hosts;
}

}  // namespace kjudge
