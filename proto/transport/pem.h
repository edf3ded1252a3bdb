#pragma once

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>

#include <array>
#include <ctime>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "kernels/base/files.h"
#include "kernels/base/host.h"

// Certificates and keys as both ends read them. gRPC would take a bad one silently, and fail each
// handshake. No error here quotes a file's content. Users link OpenSSL::SSL.
namespace kjudge {

template <auto Free>
struct FreedBy {
  void operator()(auto* object) const { Free(object); }
};
using Bio = std::unique_ptr<BIO, FreedBy<BIO_free>>;
using Certificate = std::unique_ptr<X509, FreedBy<X509_free>>;
using PrivateKey = std::unique_ptr<EVP_PKEY, FreedBy<EVP_PKEY_free>>;
using TlsContext = std::unique_ptr<SSL_CTX, FreedBy<SSL_CTX_free>>;

// Starts the tokens that `kjudge certs` makes, so that one in the wrong place is known for one.
inline constexpr absl::string_view kTokenPrefix = "kjt_";

// As ReadFile, for a path in whose place someone may have put the secret itself.
inline absl::StatusOr<std::string> ReadSecretFile(const std::string& path) {
  absl::StatusOr<std::string> text = ReadFile(path, kCredentialsFile);
  if (text.ok() || !(absl::StartsWith(path, kTokenPrefix) || absl::StrContains(path, "-----")))
    return text;
  return Invalid("this must be the name of a file, and not the secret itself");
}

inline Bio BioOver(const std::string& text) {
  return Bio(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

// It stops at the first that it cannot read, and leaves OpenSSL's error for that.
inline std::vector<Certificate> CertificatesIn(const std::string& pem) {
  std::vector<Certificate> certificates;
  const Bio source = BioOver(pem);
  while (X509* next = PEM_read_bio_X509(source.get(), nullptr, nullptr, nullptr))
    certificates.emplace_back(next);
  return certificates;
}

struct CertificateFile {
  std::string pem;
  std::vector<Certificate> certificates;  // Never empty.
};

inline absl::StatusOr<CertificateFile> ReadCertificates(const std::string& path) {
  CertificateFile file;
  KJ_ASSIGN_OR_RETURN(file.pem, ReadSecretFile(path));
  file.certificates = CertificatesIn(file.pem);
  const bool read_to_the_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (!read_to_the_end)
    return Invalid("certificate ", file.certificates.size() + 1, " in ", path, " is damaged");
  if (file.certificates.empty()) return Invalid(path, " has no certificate in PEM form");
  return file;
}

// In Unix seconds.
inline int64_t ExpiryOf(const X509& certificate) {
  std::tm time = {};
  ASN1_TIME_to_tm(X509_get0_notAfter(&certificate), &time);
  return timegm(&time);
}

struct KeyPair {
  CertificateFile chain;
  std::string key_pem;
  PrivateKey key;

  X509& certificate() const { return *chain.certificates[0]; }
};

inline absl::StatusOr<KeyPair> ReadKeyPair(const std::string& certificate_path,
                                           const std::string& key_path) {
  KeyPair pair;
  KJ_ASSIGN_OR_RETURN(pair.chain, ReadCertificates(certificate_path));
  KJ_ASSIGN_OR_RETURN(pair.key_pem, ReadSecretFile(key_path));
  const auto never_ask = [](char* /*into*/, int /*size*/, int /*writing*/, void*) { return -1; };
  pair.key.reset(PEM_read_bio_PrivateKey(BioOver(pair.key_pem).get(), nullptr, never_ask, nullptr));
  const bool matched = pair.key && X509_check_private_key(&pair.certificate(), pair.key.get()) == 1;
  ERR_clear_error();
  if (pair.key == nullptr)
    return Invalid(key_path, " has no private key in PEM form without a passphrase");
  if (!matched) return Invalid(key_path, " is not the key of the certificate ", certificate_path);
  return pair;
}

inline absl::Status CheckInDate(const KeyPair& pair, const std::string& path) {
  if (ExpiryOf(pair.certificate()) < std::time(nullptr))
    return Invalid("the certificate ", path, " has expired");
  if (X509_cmp_current_time(X509_get0_notBefore(&pair.certificate())) > 0)
    return Invalid("the certificate ", path, " is not valid yet; check this machine's clock");
  return absl::OkStatus();
}

// For the text of a pair that ReadKeyPair has taken.
inline void ShowIdentity(SSL_CTX& context, const std::string& chain, const std::string& key_pem) {
  const std::vector<Certificate> certificates = CertificatesIn(chain);
  SSL_CTX_use_certificate(&context, certificates.at(0).get());
  for (size_t i = 1; i < certificates.size(); ++i)
    SSL_CTX_add1_chain_cert(&context, certificates[i].get());
  const PrivateKey key(PEM_read_bio_PrivateKey(BioOver(key_pem).get(), nullptr, nullptr, nullptr));
  SSL_CTX_use_PrivateKey(&context, key.get());
  ERR_clear_error();
}

// 32 raw bytes.
inline std::string Sha256(absl::string_view bytes) {
  // Fetched once, since the daemon hashes a credential for each call.
  static const EVP_MD* const kAlgorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_Digest(bytes.data(), bytes.size(), digest.data(), &size, kAlgorithm, nullptr);
  return {digest.begin(), digest.begin() + size};
}

// The SHA-256 of the first certificate's DER form, found without parsing it.
inline std::string FingerprintOf(absl::string_view pem) {
  pem.remove_prefix(pem.find('\n') + 1);
  std::string der;
  return absl::Base64Unescape(pem.substr(0, pem.find('-')), &der) ? Sha256(der) : "";
}

}  // namespace kjudge
