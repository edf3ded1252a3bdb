#include "server/metrics/endpoint.h"

#include <prometheus/text_serializer.h>

#include "server/base/log.h"

namespace kjudge {
namespace {

std::string HttpResponse(absl::string_view status, absl::string_view body,
                         absl::string_view headers = "") {
  return absl::StrCat("HTTP/1.1 ", status, "\r\n", headers,
                      "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                      "Connection: close\r\nContent-Length: ",
                      body.size(), "\r\n\r\n", body);
}

std::string Scrape(const PageServer::Request& request, const MetricsSources& sources,
                   const Keyring* keyring) {
  if (keyring != nullptr &&
      !keyring->current()->roster.Identify(Proof::OfBearer(request.authorization)).ok()) {
    return HttpResponse("401 Unauthorized", "send a client's token as Authorization: Bearer\n",
                        "WWW-Authenticate: Bearer\r\n");
  }
  if (request.method != "GET" || request.path != "/metrics")
    return HttpResponse("404 Not Found", "there is only GET /metrics\n");
  std::string page;
  for (const auto& source : sources)
    page += prometheus::TextSerializer().Serialize(source->Collect());
  return HttpResponse("200 OK", page);
}

}  // namespace

absl::StatusOr<std::unique_ptr<PageServer>> ServeMetrics(Address address, MetricsSources sources,
                                                         const Keyring* keyring) {
  if (address.IsLoopback()) keyring = nullptr;
  auto server = PageServer::Start(
      address, keyring, [sources = std::move(sources), keyring](const PageServer::Request& asked) {
        return Scrape(asked, sources, keyring);
      });
  KJ_RETURN_IF_ERROR(Located(server.status(), "--metrics"));
  address.port = (*server)->port();
  LogInfo(absl::StrCat("metrics are at ", keyring == nullptr ? "http" : "https", "://",
                       address.ToString(), "/metrics"));
  return server;
}

}  // namespace kjudge
