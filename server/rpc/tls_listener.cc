#include <grpc/grpc.h>

#include "server/rpc/gate.h"

namespace kjudge {
namespace {

// What gRPC's callbacks for one port get.
class GatedPort {
 public:
  explicit GatedPort(std::shared_ptr<Gate> gate) : gate_(std::move(gate)) {}

  // Before each handshake.
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* self, grpc_ssl_server_certificate_config** config) {
    GatedPort& port = *static_cast<GatedPort*>(self);
    const std::lock_guard lock(port.mutex_);
    const std::shared_ptr<const Credentials> latest = port.gate_->keyring()->current();
    if (std::exchange(port.served_, latest) == latest)
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const grpc_ssl_pem_key_cert_pair pair{latest->key.c_str(), latest->certificate.c_str()};
    const std::string& authority = latest->client_authority;
    *config = grpc_ssl_server_certificate_config_create(
        authority.empty() ? nullptr : authority.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  static void Screen(void* self, grpc_auth_context* connection, const grpc_metadata* headers,
                     size_t count, grpc_process_auth_metadata_done_cb done, void* call) {
    const absl::Status verdict =
        static_cast<GatedPort*>(self)->gate_->Screen(connection, {headers, count});
    done(call, nullptr, 0, nullptr, 0, static_cast<grpc_status_code>(verdict.code()),
         std::string(verdict.message()).c_str());
  }

  static void Destroy(void* self) { delete static_cast<GatedPort*>(self); }

 private:
  std::shared_ptr<Gate> gate_;
  std::mutex mutex_;
  std::shared_ptr<const Credentials> served_;
};

// On gRPC's C API, since its C++ one can only poll files, and would take them unchecked.
class GatedCredentials final : public grpc::ServerCredentials {
 public:
  explicit GatedCredentials(std::shared_ptr<Gate> gate) : gate_(std::move(gate)) {}

  // The gate is the only one.
  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    // A certificate is asked for and not required, since a client may have a token instead.
    const auto request = gate_->keyring()->current()->client_authority.empty()
                             ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                             : GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY;
    auto* port = new GatedPort(gate_);  // The credentials own it.
    grpc_server_credentials* credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(request, GatedPort::Fetch,
                                                                        port));
    grpc_server_credentials_set_auth_metadata_processor(
        credentials, {GatedPort::Screen, GatedPort::Destroy, port});
    const int bound = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return bound;
  }

  std::shared_ptr<Gate> gate_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> GatedTls(std::shared_ptr<Gate> gate) {
  return std::make_shared<GatedCredentials>(std::move(gate));
}

}  // namespace kjudge
