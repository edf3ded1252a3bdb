#include <fcntl.h>
#include <sys/stat.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "client/cli/authority.h"
#include "client/cli/commands.h"
#include "client/cli/files/replace_file.h"
#include "kernels/base/file_descriptor.h"
#include "kernels/base/files.h"
#include "kernels/base/host.h"
#include "kernels/base/text.h"
#include "proto/transport/address.h"

namespace kjudge {
namespace {

namespace fs = std::filesystem;

absl::Status WriteText(const fs::path& path, absl::string_view text) {
  return ReplaceFileDurably(
      path, [text](WriteBytes write) { return write(std::as_bytes(std::span(text))); });
}

absl::Status WriteIssued(const fs::path& stem, const Issued& issued) {
  KJ_RETURN_IF_ERROR(WriteText(stem.string() + ".key", issued.key));
  return WriteText(stem.string() + ".crt", issued.certificate);
}

// An existing one may hold keys that are in use, so it must be empty.
absl::Status MakeEmptyFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) return Invalid("cannot create ", folder.string(), ": ", error.message());
  if (fs::is_empty(folder, error)) return absl::OkStatus();
  return Invalid(folder.string(), " exists already, and nothing in it is replaced");
}

std::string ForShell(const std::string& word) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("/._-:,", c);
  };
  if (std::ranges::all_of(word, plain)) return word;
  return "'" + absl::StrReplaceAll(word, {{"'", "'\\''"}}) + "'";
}

bool IsPlainName(const std::string& name, absl::string_view punctuation) {
  return !name.empty() && std::ranges::all_of(name, [punctuation](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(punctuation, c);
  });
}

absl::StatusOr<std::vector<Address>> ParseServers(const std::string& list) {
  KJ_ASSIGN_OR_RETURN(std::vector<Address> servers, Address::ParseList(list));
  for (const Address& server : servers) {
    if (IsPlainName(server.host, ".-_:") && server.port != 0 && server.host != "0.0.0.0" &&
        server.host != "::") {
      continue;
    }
    return Invalid("--server must list HOST:PORT as clients reach them, got ",
                   Quoted(server.ToString()));
  }
  return servers;
}

std::string DaemonSettings(const std::vector<Address>& servers) {
  const auto is_v6 = [](const Address& server) { return absl::StrContains(server.host, ':'); };
  Address listen = servers[0];
  if (!std::ranges::all_of(servers, &Address::IsLoopback))
    listen.host = std::ranges::any_of(servers, is_v6) ? "::" : "0.0.0.0";
  return absl::StrCat(
      "# For kjudged --config. Paths count from this file's folder.\nlisten = ", listen.ToString(),
      "\ntls-cert = daemon.crt\ntls-key = daemon.key\ntls-client-ca = ca.crt\n"
      "clients = clients.txt\n");
}

// The layout that docs/security.md describes.
class CertsFolder {
 public:
  CertsFolder(const std::string& path, const Output& out) : path_(path), out_(out) {}

  absl::Status Init(const std::string& list) const {
    KJ_ASSIGN_OR_RETURN(const std::vector<Address> servers, ParseServers(list));
    KJ_RETURN_IF_ERROR(MakeEmptyFolder(path_));
    KJ_RETURN_IF_ERROR(MakeEmptyFolder(daemon_));
    KJ_ASSIGN_OR_RETURN(const Issued authority, IssueAuthority());
    KJ_RETURN_IF_ERROR(WriteIssued(path_ / "ca", authority));
    KJ_RETURN_IF_ERROR(WriteText(daemon_ / "ca.crt", authority.certificate));
    KJ_RETURN_IF_ERROR(
        WriteText(daemon_ / "clients.txt",
                  "# NAME ROLE KIND SHA256. To revoke one, delete its line and send SIGHUP.\n"));
    KJ_RETURN_IF_ERROR(WriteText(daemon_ / "kjudged.conf", DaemonSettings(servers)));
    KJ_RETURN_IF_ERROR(Certify(list));
    ShowMade(daemon_ / "kjudged.conf", "each daemon",
             "kjudged --config " + ForShell(daemon_ / "kjudged.conf"));
    KJ_RETURN_IF_ERROR(Add("admin", "admin", /*by_token=*/false));
    KJ_RETURN_IF_ERROR(Add("writer", "write", /*by_token=*/false));
    return Add("reader", "read", /*by_token=*/true);
  }

  absl::Status Add(const std::string& name, const std::string& role, bool by_token) const {
    constexpr size_t kLongestCommonName = 64;
    if (!IsPlainName(name, "._-@") || !absl::ascii_isalnum(name[0]) ||
        name.size() > kLongestCommonName) {
      return Invalid("a client's name is up to 64 letters, digits and ._-@, got ", Quoted(name));
    }
    KJ_ASSIGN_OR_RETURN(const KeyPair authority, ReadAuthority());
    KJ_ASSIGN_OR_RETURN(const std::string servers, ReadServers());
    const FileDescriptor roster(
        open((daemon_ / "clients.txt").c_str(), O_RDWR | O_APPEND | O_CLOEXEC));
    if (!roster) return SystemError(absl::StatusCode::kInvalidArgument, "open the clients file");
    const fs::path folder = path_ / "clients" / name;
    KJ_RETURN_IF_ERROR(MakeEmptyFolder(folder));
    KJ_ASSIGN_OR_RETURN(const std::string digest,
                        by_token ? WriteToken(folder) : WriteCertificate(folder, authority));
    KJ_RETURN_IF_ERROR(WriteText(folder / "ca.crt", authority.chain.pem));
    const fs::path settings = fs::absolute(folder / "client.env").lexically_normal();
    KJ_RETURN_IF_ERROR(WriteText(settings, ClientSettings(settings, servers, by_token)));
    KJ_RETURN_IF_ERROR(AppendLine(
        roster.get(), absl::StrCat(name, " ", role, by_token ? " token " : " certificate ",
                                   absl::BytesToHexString(digest))));
    ShowMade(settings, absl::StrCat(name, ", with the role ", role), ". " + ForShell(settings));
    return absl::OkStatus();
  }

  absl::Status Renew(std::string list) const {
    if (list.empty()) {
      KJ_ASSIGN_OR_RETURN(list, ReadServers());
    }
    KJ_RETURN_IF_ERROR(Certify(list));
    AskForReload("daemon.crt");
    return absl::OkStatus();
  }

  void AskForReload(const std::string& changed) const {
    ShowMade(daemon_ / changed, "each daemon",
             "give it the new " + ForShell(daemon_) + ", and send it SIGHUP");
  }

 private:
  // A file for the user to pass on, who it is for, and how they use it.
  void ShowMade(const std::string& path, const std::string& holder, const std::string& use) const {
    out_.Emit({{"file", path}, {"for", holder}, {"use", use}});
    out_.text() << "for " << holder << ":\n  " << use << "\n";
  }

  absl::StatusOr<KeyPair> ReadAuthority() const {
    return ReadKeyPair(path_ / "ca.crt", path_ / "ca.key");
  }

  absl::StatusOr<std::string> ReadServers() const {
    KJ_ASSIGN_OR_RETURN(std::string list, ReadFile(path_ / "servers.txt", kSettingsFile));
    absl::StripAsciiWhitespace(&list);
    return list;
  }

  absl::Status Certify(const std::string& list) const {
    KJ_ASSIGN_OR_RETURN(const std::vector<Address> servers, ParseServers(list));
    KJ_ASSIGN_OR_RETURN(const KeyPair authority, ReadAuthority());
    std::vector<std::string> hosts = {"localhost", "127.0.0.1", "::1"};
    for (const Address& server : servers) {
      if (std::ranges::count(hosts, server.host) == 0) hosts.push_back(server.host);
    }
    KJ_ASSIGN_OR_RETURN(const Issued issued, IssueForDaemon(authority, hosts));
    KJ_RETURN_IF_ERROR(WriteIssued(daemon_ / "daemon", issued));
    return WriteText(path_ / "servers.txt", list + "\n");
  }

  // These two return the credential's SHA-256.
  static absl::StatusOr<std::string> WriteToken(const fs::path& folder) {
    KJ_ASSIGN_OR_RETURN(const std::string token, IssueToken());
    KJ_RETURN_IF_ERROR(WriteText(folder / "token", token + "\n"));
    return Sha256(token);
  }
  static absl::StatusOr<std::string> WriteCertificate(const fs::path& folder,
                                                      const KeyPair& authority) {
    KJ_ASSIGN_OR_RETURN(const Issued issued, IssueForClient(authority, folder.filename()));
    KJ_RETURN_IF_ERROR(WriteIssued(folder / "client", issued));
    return FingerprintOf(issued.certificate);
  }

  static std::string ClientSettings(const fs::path& own_path, const std::string& servers,
                                    bool by_token) {
    return absl::StrCat(
        "# Source this file. In bash it finds its folder wherever that is copied.\n",
        "kjudge_folder=", ForShell(own_path), "\n",
        R"sh(kjudge_folder=$(dirname -- "$(readlink -f -- "${BASH_SOURCE:-$kjudge_folder}")"))sh",
        "\n", "unset KJUDGE_TLS_CERT KJUDGE_TLS_KEY KJUDGE_TOKEN_FILE KJUDGE_TOKEN\n",
        "export KJUDGE_SERVER=", ForShell(servers), "\n",
        "export KJUDGE_TLS_CA=\"$kjudge_folder/ca.crt\"\n",
        by_token ? "export KJUDGE_TOKEN_FILE=\"$kjudge_folder/token\"\n"
                 : "export KJUDGE_TLS_CERT=\"$kjudge_folder/client.crt\"\n"
                   "export KJUDGE_TLS_KEY=\"$kjudge_folder/client.key\"\n",
        "unset kjudge_folder\n");
  }

  // In one write, so that several commands may add at once. An editor may have left no newline.
  static absl::Status AppendLine(int file, const std::string& line) {
    char last = '\n';
    std::ignore = pread(file, &last, 1, lseek(file, 0, SEEK_END) - 1);
    const std::string text = absl::StrCat(last == '\n' ? "" : "\n", line, "\n");
    if (write(file, text.data(), text.size()) == std::ssize(text) && fsync(file) == 0)
      return absl::OkStatus();
    return SystemError(absl::StatusCode::kInternal, "write the clients file");
  }

  fs::path path_;
  fs::path daemon_ = path_ / "daemon";
  Output out_;
};

absl::Status MakeCerts(const SharedFlags& flags, const Output& out, const std::string& role,
                       bool token) {
  const std::vector<std::string>& words = flags.words;
  const std::string& server = flags.connection.server;
  const bool adding = words[0] == "add";
  if ((!adding && words[0] != "init" && words[0] != "renew") || words.size() != (adding ? 3U : 2U))
    return Invalid("certs needs init DIR, add DIR NAME, or renew DIR");
  if (adding ? !server.empty() : !role.empty() || token)
    return Invalid("--role and --token are for certs add, and --server is for init and renew");
  umask(0077);
  const CertsFolder folder(words[1], out);
  if (words[0] == "init") return folder.Init(server.empty() ? HostName() + ":7070" : server);
  if (!adding) return folder.Renew(server);
  KJ_RETURN_IF_ERROR(folder.Add(words[2], role.empty() ? "write" : role, token));
  folder.AskForReload("clients.txt");
  return absl::OkStatus();
}

}  // namespace

// It makes no connection, so it has none of those flags, and --server has a meaning of its own.
Action CertsCommand(Flags& flags) {
  CLI::App& app = flags.app();
  app.description("Make certificates, tokens and settings for TLS");
  app.footer(
      "Example:\n  kjudge certs init pki --server head1:7070,head2:7070\n"
      "  kjudge certs add pki alice --role admin");
  flags.Actions("ACTION_AND_DIR", {"init", "add", "renew"}, "init DIR, add DIR NAME, or renew DIR");
  app.add_option("--server", flags.shared().connection.server,
                 "For init and renew: where clients reach the daemons (default: this host:7070)")
      ->type_name("ADDR");
  const auto* role =
      flags.Text("--role", "TEXT", "For add: what the client may do (default write)");
  app.get_option("--role")->check(CLI::IsMember({"read", "write", "admin"}));
  const bool* token = flags.Switch("--token", "For add: a token in place of a certificate");
  flags.AddJson();
  return [=](const SharedFlags& shared, const Output& out) {
    return MakeCerts(shared, out, *role, *token);
  };
}

}  // namespace kjudge
