#pragma once

#include "client/cli/long_call.h"
#include "kjudge/v1/inventory.grpc.pb.h"

namespace kjudge {

// Calls a method of the Inventory service, and gives `take` each part as it comes.
template <typename Request, typename Part, typename Take>
absl::Status ReadListing(const Client& client,
                         std::unique_ptr<grpc::ClientReader<Part>> (v1::Inventory::Stub::*method)(
                             grpc::ClientContext*, const Request&),
                         const Request& request, const Take& take) {
  LongCall<v1::Inventory> call(client);
  KJ_RETURN_IF_ERROR(call.Begin());
  const auto reader = (call.stub().*method)(call.context(), request);
  absl::Status taken;
  for (Part part; taken.ok() && reader->Read(&part);) taken = take(part);
  if (!taken.ok()) call.context()->TryCancel();
  taken.Update(call.Outcome(reader->Finish()));
  return taken;
}

}  // namespace kjudge
