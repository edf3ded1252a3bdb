#include "client/picks/picker.h"

#include <condition_variable>

#include "client/picks/tuning_limits.h"
#include "client/transport/connection.h"
#include "kernels/base/host.h"
#include "kernels/base/terminal.h"
#include "kernels/base/text.h"
#include "kernels/core/spelling.h"
#include "proto/call_arena.h"
#include "proto/convert_sharing.h"
#include "proto/grpc_status.h"

namespace kjudge {
namespace {

absl::StatusOr<OnUnreachable> ModeNamed(const std::string& name, bool in_job) {
  if (name.empty()) return in_job ? OnUnreachable::kAgree : OnUnreachable::kFallback;
  if (name == "agree") return OnUnreachable::kAgree;
  if (name == "fallback") return OnUnreachable::kFallback;
  if (name == "strict") return OnUnreachable::kStrict;
  return Invalid("KJUDGE_ON_UNREACHABLE must be agree, fallback or strict, got ", Quoted(name));
}

}  // namespace

bool IsOutage(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsResourceExhausted(status);
}

absl::StatusOr<std::shared_ptr<Picker>> Picker::Create(std::shared_ptr<Connection> connection,
                                                       const ClientOptions& options) {
  std::shared_ptr<Picker> picker(new Picker(std::move(connection), options));
  const std::string lock_file = options.lock_file.value_or(Environment("KJUDGE_LOCK"));
  if (lock_file.empty()) {
    picker->job_ = options.job.value_or(Environment("KJUDGE_JOB"));
  } else {
    KJ_ASSIGN_OR_RETURN(picker->lock_, LockFile::Read(lock_file));
  }
  if (!picker->job_.empty()) KJ_RETURN_IF_ERROR(CheckName("the job's name", picker->job_));
  const std::string mode = options.on_unreachable ? "" : Environment("KJUDGE_ON_UNREACHABLE");
  KJ_ASSIGN_OR_RETURN(const OnUnreachable named, ModeNamed(mode, !picker->job_.empty()));
  picker->on_unreachable_ = options.on_unreachable.value_or(named);
  return picker;
}

absl::Status Picker::StorePickForRun(const Query& query) {
  if (cache_.FindFresh(KeyOf(query, kForRun)) != nullptr) return absl::OkStatus();
  return Fetch(query, nullptr, kForRun).status();
}

absl::StatusOr<PickCache::List> Picker::Fetch(const Query& query, External* external, uint64_t id) {
  constexpr std::chrono::milliseconds kRefreshTimeout{500};
  constexpr std::chrono::seconds kLeaveAlone{2};
  const JobEpoch job = this->job();
  const Query::Key key = KeyIn(job.epoch, query, id);
  if (lock_) {
    KJ_ASSIGN_OR_RETURN(RankedList locked, FromLock(query, job.epoch, external));
    auto list = std::make_shared<const RankedList>(std::move(locked));
    cache_.Insert(key, list, {}, 0);  // With no watch, nothing outdates it.
    return list;
  }
  std::call_once(watch_started_, [this] {
    watch_ = std::jthread([this](const std::stop_token& stop) { Watch(stop); });
    reporter_ = std::jthread([this](const std::stop_token& stop) { KeepReportingHits(stop); });
  });
  PickCache::List stale = cache_.FindAny(key);
  const auto give_stale = [&] {
    cache_.CountHit(key);
    return stale;
  };
  const Clock::time_point away_until = away_until_;
  if (stale != nullptr && Clock::now() < away_until) return give_stale();

  // An op that can fall back waits for a missing daemon only once.
  const bool can_do_without =
      stale != nullptr || (external != nullptr && on_unreachable_ == OnUnreachable::kFallback &&
                           away_until != Clock::time_point());
  Connection::Patience patience = connection_->patience();
  // While the watch is up, an entry is stale because it changed, and a fresh one is worth waiting
  // for.
  if (can_do_without) patience.wait_for_daemon = false;
  if (stale != nullptr) patience.wait_for_start = false;
  if (can_do_without && !cache_.watching())
    patience.timeout = std::min(patience.timeout, kRefreshTimeout);
  CallArena arena;
  auto* response = arena.Make<v1::RankResponse>();
  const auto ask = [&] { return Ask(query, job, external, id == kForRun, patience, *response); };
  const bool waits =
      on_unreachable_ == OnUnreachable::kAgree && patience.wait_for_daemon && id != kForRun;
  const absl::Status status = waits ? WaitOutOutage(query, ask) : ask();
  // Picks that a job already runs outlast a certificate that expires under it.
  if (IsOutage(status) || (absl::IsUnauthenticated(status) && stale != nullptr)) {
    away_until_ = Clock::now() + kLeaveAlone;
    if (stale != nullptr) return give_stale();
  }
  if (absl::IsNotFound(status)) cache_.Forget(key);
  KJ_RETURN_IF_ERROR(status);
  KJ_ASSIGN_OR_RETURN(RankedList ranked, FromProto(response->list()));
  if (ranked.candidates.empty()) return absl::InternalError("the daemon sent no candidate");
  auto list = std::make_shared<const RankedList>(std::move(ranked));
  // The daemon counts a run itself.
  auto origin = id == kForRun ? nullptr
                              : std::make_shared<const PickCache::Origin>(
                                    query, external == nullptr ? "" : external->device_class);
  cache_.Insert(key, list, {response->revision().instance(), response->revision().count()},
                response->watch_key(), response->neighbours_key(), std::move(origin));
  return list;
}

absl::Status Picker::WaitOutOutage(const Query& query,
                                   absl::FunctionRef<absl::Status()> ask) const {
  constexpr std::chrono::milliseconds kBetweenTries{200};
  const auto give_up = DeadlineIn(tuning_timeout_);
  absl::Status status = ask();
  for (bool said = false;
       IsOutage(status) && !IsFailedStart(status) && DeadlineIn(kBetweenTries) < give_up;
       said = true) {
    if (!said) {
      PrintWarning(absl::StrCat("waiting for the pick for ", FormatProblem(query.problem()),
                                ", so that ranks do not differ: ", status.message()));
    }
    std::this_thread::sleep_for(kBetweenTries);
    status = ask();
  }
  return status;
}

absl::Status Picker::Ask(const Query& query, const JobEpoch& job, External* external, bool for_run,
                         Connection::Patience patience, v1::RankResponse& response) {
  const auto describe = [&](auto& request) {
    ToProto(query.problem(), request.mutable_problem());
    ToProto(query.constraints(), request.mutable_constraints());
    ToProto(job, request.mutable_constraints());
    if (!for_run) request.set_machine_id(MachineId());
  };
  if (job.name.empty() && external == nullptr) {
    CallArena arena;
    auto* request = arena.Make<v1::RankRequest>();
    describe(*request);
    return connection_->Call(&Connection::Stub::Rank, *request, &response, patience);
  }
  v1::ChooseRequest built_in;
  v1::ChooseRequest& request = external == nullptr ? built_in : external->request;
  request.clear_problem();
  request.clear_constraints();
  describe(request);
  request.set_for_run(for_run);
  const std::chrono::milliseconds wait = WaitFor(request.search(), tuning_timeout_);
  KJ_ASSIGN_OR_RETURN(response, Choose(*connection_, request, wait, patience,
                                       external == nullptr ? LeaseHandler() : external->on_lease));
  return absl::OkStatus();
}

absl::StatusOr<RankedList> Picker::FromLock(const Query& query, uint64_t epoch,
                                            const External* external) const {
  const LockFile& file = *lock();
  std::string device_class = external == nullptr ? "" : external->device_class;
  for (const Placement& placement : query.constraints().placements) {
    if (device_class.empty()) device_class = placement.device_class;
  }
  KJ_ASSIGN_OR_RETURN(
      const std::vector<const JobPick*> picks,
      file.Find(query.problem(), query.constraints().requirements, epoch, device_class));
  const JobPick& pick = *picks[0];
  if (external != nullptr) KJ_RETURN_IF_ERROR(file.CheckVariants(pick, external->variants));
  return RankedList{.problem = FormatProblem(query.problem()),
                    .candidates = {{.impl_id = pick.kernel,
                                    .name = pick.name,
                                    .device = pick.kernel.backend,
                                    .verified = true}}};
}

void Picker::SleepUnlessStopped(std::chrono::milliseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
}

void Picker::Watch(const std::stop_token& stop) {
  for (size_t skipped = 0; !stop.stop_requested();) {
    const std::stop_token moved = connection_->until_moved();
    const absl::Status ended = Follow(skipped, stop);
    cache_.Disconnect();
    const bool refused = !absl::IsUnavailable(ended) && !absl::IsCancelled(ended);
    SleepUnlessStopped(std::chrono::milliseconds(refused ? 2000 : 50), stop);
    if (connection_->has_several() && !stop.stop_requested()) connection_->Pause();
    // Counted from the daemon that calls have just moved to, it would lead back to the one they
    // left.
    if (moved.stop_requested()) skipped = 0;
  }
}

// Revisions mean something only to the daemon that gave them, so the watch goes where calls go.
// When it loses that daemon it looks for another, and takes the calls along.
absl::Status Picker::Follow(size_t& skipped, const std::stop_token& stop) {
  grpc::ClientContext context;
  context.set_wait_for_ready(!connection_->has_several());
  const auto cancel = [&context] { context.TryCancel(); };
  const std::stop_token moved = connection_->until_moved();
  const std::stop_callback when_stopped(stop, cancel);
  const std::stop_callback when_moved(moved, cancel);
  const Connection::Route& route = connection_->route(skipped);
  v1::WatchRequest request;
  request.set_job(job_);
  const auto stream = route.stub->Watch(&context, request);
  for (v1::Invalidation message; stream->Read(&message);) {
    if (std::exchange(skipped, 0) > 0) connection_->Settle(route);
    const Revision revision{message.revision().instance(), message.revision().count()};
    if (message.reset()) cache_.Reset(revision);
    for (const uint64_t key : message.watch_keys()) cache_.Invalidate(revision, key);
    away_until_ = Clock::time_point();
  }
  ++skipped;
  return FromGrpc(stream->Finish());
}

}  // namespace kjudge
