#include "client/picks/picker.h"
#include "proto/convert.h"

namespace kjudge {

void Picker::KeepReportingHits(const std::stop_token& stop) {
  constexpr std::chrono::seconds kPeriod{5};
  for (bool last = false; !last;) {
    SleepUnlessStopped(kPeriod, stop);
    last = stop.stop_requested();
    if (last || cache_.watching()) ReportHits();  // Otherwise the counts wait for a daemon.
  }
}

void Picker::ReportHits() {
  constexpr int kCountsPerCall = 1000;
  constexpr std::chrono::seconds kTimeout{1};
  const std::vector<PickCache::Hits> all = cache_.TakeHits();
  v1::CountPicksRequest request;
  for (const PickCache::Hits& hits : all) {
    v1::CountPicksRequest::Count* count = request.add_counts();
    ToProto(hits.origin->query.problem(), count->mutable_problem());
    ToProto(hits.origin->query.constraints(), count->mutable_constraints());
    ToProto(hits.list->candidates[0], count->mutable_pick());
    count->set_device_class(hits.origin->device_class);
    count->set_calls(hits.calls);
    if (request.counts_size() < kCountsPerCall && &hits != &all.back()) continue;
    // Tried once, since a second try might count twice.
    grpc::ClientContext context;
    context.set_deadline(DeadlineIn(kTimeout));
    v1::CountPicksResponse response;
    if (!connection_->stub().CountPicks(&context, request, &response).ok()) return;
    request.Clear();
  }
}

}  // namespace kjudge
