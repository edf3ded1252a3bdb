#include "server/access/roster.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "kernels/base/files.h"
#include "kernels/base/lines.h"
#include "kernels/base/text.h"
#include "proto/transport/pem.h"

namespace kjudge {
namespace {

// As sha256sum prints it, or with the colons of openssl.
absl::StatusOr<std::string> ParseDigest(absl::string_view text) {
  const std::string digits = absl::StrReplaceAll(text, {{":", ""}});
  if (digits.size() != 64 || !std::ranges::all_of(digits, absl::ascii_isxdigit)) {
    return Invalid("the last field must be a SHA-256 of 64 hex digits, and not the token itself");
  }
  std::string digest = absl::HexStringToBytes(digits);
  if (digest == Sha256("")) return Invalid("this is the SHA-256 of no text at all");
  return digest;
}

}  // namespace

Proof Proof::OfBearer(absl::string_view authorization) {
  constexpr absl::string_view kBearer = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kBearer)) return {};
  return {Kind::kToken, Sha256(absl::StripAsciiWhitespace(authorization.substr(kBearer.size())))};
}

absl::StatusOr<Roster> Roster::Read(const std::string& path, bool takes_certificates) {
  KJ_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kCredentialsFile));
  Roster roster;
  KJ_RETURN_IF_ERROR(ForEachLine(text, path, [&](int64_t /*number*/, absl::string_view line) {
    return roster.Add(line, takes_certificates);
  }));
  return roster;
}

absl::Status Roster::Add(absl::string_view line, bool takes_certificates) {
  const std::vector<absl::string_view> fields = SplitWords(line);
  if (fields.size() != 4)
    return Invalid("expected the 4 fields NAME ROLE KIND SHA256, got ", fields.size());
  if (!CheckName("", fields[0]).ok())
    return Invalid("the name must be printable text, of at most 256 bytes");
  const auto* role = std::ranges::find(kRoleNames, absl::AsciiStrToLower(fields[1]));
  if (role == kRoleNames.end()) return Invalid("the role must be read, write or admin");
  const bool token = absl::EqualsIgnoreCase(fields[2], "token");
  if (!token && !absl::EqualsIgnoreCase(fields[2], "certificate"))
    return Invalid("the kind must be token or certificate");
  if (!token && !takes_certificates)
    return Invalid("a client's certificate needs --tls-client-ca, the authority that signed it");
  KJ_ASSIGN_OR_RETURN(std::string digest, ParseDigest(fields[3]));
  const auto [entry, added] = entries_.try_emplace(
      std::move(digest),
      Entry{token ? Proof::Kind::kToken : Proof::Kind::kCertificate,
            {std::string(fields[0]), static_cast<Role>(role - kRoleNames.begin())}});
  return added ? absl::OkStatus()
               : Invalid("this credential is already listed for ", entry->second.caller.name);
}

absl::StatusOr<Caller> Roster::Identify(const Proof& proof) const {
  if (proof.kind == Proof::Kind::kNone) {
    return absl::UnauthenticatedError(
        "this daemon needs credentials: a token (KJUDGE_TOKEN_FILE), or a client certificate "
        "(KJUDGE_TLS_CERT and KJUDGE_TLS_KEY)");
  }
  const auto found = entries_.find(proof.digest);
  // A certificate is public, so its bytes must not pass as a token.
  if (found != entries_.end() && found->second.kind == proof.kind) return found->second.caller;
  return Error(absl::StatusCode::kUnauthenticated, "the ",
               proof.kind == Proof::Kind::kToken ? "token" : "client certificate",
               " is not in the daemon's clients file: it is wrong, or was revoked");
}

}  // namespace kjudge
