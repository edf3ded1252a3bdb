#include "client/picker.h"

#include "client/connection.h"
#include "kernels/core/host.h"
#include "proto/call_arena.h"
#include "proto/convert.h"

namespace kjudge {

absl::StatusOr<PickCache::List> Picker::Fetch(const Query& query) {
  constexpr std::chrono::milliseconds kRefreshTimeout{500};
  constexpr std::chrono::seconds kLeaveAlone{2};
  std::call_once(watch_started_, [this] {
    watch_ = std::jthread([this](const std::stop_token& stop) { Watch(stop); });
  });
  PickCache::List stale = cache_.FindAny(query.key());
  if (stale != nullptr && Clock::now() < away_until_.load()) return stale;

  CallArena arena;
  auto* request = arena.Make<v1::RankRequest>();
  auto* response = arena.Make<v1::RankResponse>();
  ToProto(query.problem(), request->mutable_problem());
  ToProto(query.constraints(), request->mutable_constraints());
  request->set_machine_id(MachineId());
  Connection::Patience patience = connection_->patience();
  // While the watch is up, an entry is stale because it changed, and a fresh one is worth waiting
  // for.
  if (stale != nullptr) patience.wait_for_daemon = false;
  if (stale != nullptr && !cache_.watching())
    patience.timeout = std::min(patience.timeout, kRefreshTimeout);
  const absl::Status status =
      connection_->Call(&Connection::Stub::Rank, *request, response, patience);
  if (stale != nullptr && (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status))) {
    away_until_ = Clock::now() + kLeaveAlone;
    return stale;
  }
  if (absl::IsNotFound(status)) cache_.Forget(query.key());
  KJ_RETURN_IF_ERROR(status);
  KJ_ASSIGN_OR_RETURN(RankedList ranked, FromProto(response->list()));
  auto list = std::make_shared<const RankedList>(std::move(ranked));
  cache_.Insert(query.key(), list, {response->revision().instance(), response->revision().count()},
                response->watch_key());
  return list;
}

void Picker::Watch(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    grpc::ClientContext context;
    context.set_wait_for_ready(true);
    const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
    const auto stream = connection_->stub().Watch(&context, v1::WatchRequest());
    for (v1::Invalidation message; stream->Read(&message);) {
      const Revision revision{message.revision().instance(), message.revision().count()};
      if (message.reset()) cache_.Reset(revision);
      for (const uint64_t key : message.watch_keys()) cache_.Invalidate(revision, key);
      away_until_ = Clock::time_point();
    }
    cache_.Disconnect();
    std::ignore = stream->Finish();
    if (!stop.stop_requested()) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

}  // namespace kjudge
