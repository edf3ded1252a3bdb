#include "server/metrics/endpoint.h"

#include <prometheus/text_serializer.h>

#include "server/base/log.h"
#include "server/metrics/http_server.h"

namespace kjudge {
namespace {

void Scrape(const httplib::Request& request, httplib::Response& response,
            const MetricsSources& sources, const Keyring* keyring) {
  const Proof proof = Proof::OfBearer(request.get_header_value("Authorization"));
  response.set_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8");
  if (keyring != nullptr && !keyring->current()->roster.Identify(proof).ok()) {
    response.status = 401;
    response.set_header("WWW-Authenticate", "Bearer");
    response.body = "send a client's token as Authorization: Bearer\n";
  } else if (request.method != "GET" || request.path != "/metrics") {
    response.status = 404;
    response.body = "there is only GET /metrics\n";
  } else {
    for (const auto& source : sources)
      response.body += prometheus::TextSerializer().Serialize(source());
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<HttpServer>> ServeMetrics(Address address, MetricsSources sources,
                                                         const Keyring* keyring) {
  using Outcome = HttpServer::HandlerResponse;
  if (address.IsLoopback()) keyring = nullptr;
  auto server = std::make_shared<HttpServer>(keyring);
  // Before routing, so that no request's body is read.
  server->set_pre_routing_handler(
      [sources = std::move(sources), keyring](const auto& request, auto& response) {
        Scrape(request, response, sources, keyring);
        return Outcome::Handled;
      });
  server->set_error_handler(HttpServer::HandlerWithResponse([](const auto&, auto& response) {
    if (response.status == 400) response.status = 404;  // What is malformed names no page either.
    return Outcome::Unhandled;
  }));
  const absl::StatusOr<int> port = server->Start(address);
  KJ_RETURN_IF_ERROR(Located(port.status(), "--metrics"));
  address.port = *port;
  LogInfo(absl::StrCat("metrics are at ", keyring == nullptr ? "http" : "https", "://",
                       address.ToString(), "/metrics"));
  return server;
}

}  // namespace kjudge
