#include "judge_store/ledger.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <future>

#include "judge_store/eviction.h"
#include "kernels/base/hash.h"
#include "kernels/base/host.h"

namespace kjudge {
namespace {

constexpr size_t kMaxWaitingChanges = 200'000;
// Readers wait for at most this many changes to be applied, or for one problem's measurements.
constexpr size_t kChangesPerUpdate = 128;

bool WouldReplaceCleanTiming(const Index& index, const Change& change) {
  const auto* fact = std::get_if<KeyedMeasurement>(&change.fact);
  if (fact == nullptr || change.erase || !fact->value.contended) return false;
  const Measurement* stored =
      index.Find(fact->device_class, fact->problem, fact->kernel, fact->value.host);
  return stored != nullptr && !stored->contended && stored->failure == Failure::kNone &&
         stored->protocol == kProtocolVersion;
}

void NoteEffect(const Fact& fact, IndexUpdate& update) {
  const StaleRankings stale = std::visit(
      []<typename Kind>(const Kind& f) { return RecordTraits<Kind>::Invalidates(f); }, fact);
  const auto note = [](const std::string* name, std::vector<std::string>& names) {
    if (name != nullptr && (names.empty() || names.back() != *name)) names.push_back(*name);
  };
  update.everything |= stale.everything;
  note(stale.problem, update.problems);
  note(stale.predictions_of_op, update.measured_ops);
}

}  // namespace

Ledger::Ledger(std::unique_ptr<Store> store, Options options)
    : store_(std::move(store)),
      options_(std::move(options)),
      backlog_(options_.journal, options_.store_name),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

absl::StatusOr<std::unique_ptr<Ledger>> Ledger::Open(std::unique_ptr<Store> store,
                                                     Options options) {
  std::unique_ptr<Ledger> ledger(new Ledger(std::move(store), std::move(options)));
  if (!ledger->wake_) return SystemError(absl::StatusCode::kInternal, "make an eventfd");
  KJ_RETURN_IF_ERROR(ledger->backlog_.Recover());
  const absl::Status loaded =
      ledger->Reload(&Store::Recall).ok() ? ledger->CatchUp() : ledger->Reload(&Store::Snapshot);
  if (!absl::IsUnavailable(loaded)) KJ_RETURN_IF_ERROR(loaded);
  if (ledger->index_ == nullptr)
    KJ_RETURN_IF_ERROR(
        ledger->Adopt(std::make_unique<Index>(ledger->options_.make_follower()), {}));
  ledger->Report(loaded);
  if (!ledger->backlog_.empty()) eventfd_write(ledger->wake_.get(), 1);
  ledger->thread_ = std::thread(&Ledger::Serve, ledger.get());
  return ledger;
}

Ledger::~Ledger() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  eventfd_write(wake_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

Ledger::View Ledger::Read() const {
  std::shared_lock lock(index_mutex_);
  return {std::move(lock), *index_, generation_};
}

absl::Status Ledger::health() const {
  const std::lock_guard lock(mutex_);
  return health_;
}

Ledger::Progress Ledger::progress() const {
  const std::lock_guard lock(mutex_);
  Progress progress = held_;
  progress.waiting = waiting_changes_;
  progress.lag = std::chrono::steady_clock::now() - caught_up_;
  return progress;
}

void Ledger::WriteAsync(std::vector<Change> changes, Done done) {
  Enqueue({.changes = std::move(changes), .done = std::move(done)});
}

absl::Status Ledger::Write(std::vector<Change> changes) {
  return EnqueueAndWait({std::move(changes), Holding::kNever});
}

absl::Status Ledger::WriteOrHold(std::vector<Change> changes) {
  return EnqueueAndWait({std::move(changes), Holding::kAlways});
}

absl::Status Ledger::WriteOrHoldInOutage(std::vector<Change> changes) {
  return EnqueueAndWait({std::move(changes), Holding::kInOutage});
}

absl::Status Ledger::WithStore(absl::FunctionRef<absl::Status(Store&)> work) {
  return EnqueueAndWait({.work = work});
}

absl::Status Ledger::EnqueueAndWait(Request request) {
  const auto result = std::make_shared<std::promise<absl::Status>>();
  request.done = [result](absl::Status status) { result->set_value(std::move(status)); };
  Enqueue(std::move(request));
  return result->get_future().get();
}

void Ledger::Enqueue(Request request) {
  std::unique_lock lock(mutex_);
  if (waiting_changes_ >= kMaxWaitingChanges && request.holding == Holding::kNever &&
      !request.work) {
    lock.unlock();
    request.done(Error(absl::StatusCode::kResourceExhausted,
                       "the store's queue is at its limit of ", kMaxWaitingChanges,
                       " records; try again"));
    return;
  }
  waiting_changes_ += request.changes.size() + 1;
  waiting_.push_back(std::move(request));
  lock.unlock();
  eventfd_write(wake_.get(), 1);
}

void Ledger::Serve() {
  for (bool last = false; !last;) {
    store_->AwaitNews(wake_.get(), options_.poll_period);
    eventfd_t ignored = 0;
    eventfd_read(wake_.get(), &ignored);
    std::vector<Request> requests;
    {
      const std::lock_guard lock(mutex_);
      requests.swap(waiting_);
      waiting_changes_ = 0;
      last = stopping_;
    }
    Commit(requests);
    if (std::ranges::any_of(requests, [](const Request& request) { return !request.work; }))
      Evict();
  }
}

void Ledger::Commit(std::vector<Request>& requests) {
  const auto stands_alone = [](const Request& request) {
    return request.work || std::ranges::any_of(request.changes, [](const Change& change) {
             return change.expected_revision.has_value();
           });
  };
  std::vector<Batch> batches(1);
  for (Request& request : requests) {
    if (!stands_alone(request)) batches[0].requests.push_back(&request);
  }
  // What is held goes before anything later.
  const absl::Status backlog_sent = SendBacklog();
  Append(batches[0], backlog_sent);
  for (Request& request : requests) {
    if (request.work) {
      request.status = request.work(*store_);
    } else if (stands_alone(request)) {
      Append(batches.emplace_back(Batch{{&request}}), backlog_sent);
    }
  }
  const absl::Status caught_up = CatchUp();
  for (Request& request : requests) {
    // A retry of a conditional write would plan from the same stale index.
    if (absl::IsAborted(request.status) && !request.work && !caught_up.ok())
      request.status = caught_up;
    request.status.Update(caught_up);
  }
  for (Batch& batch : batches) Hold(std::move(batch));
  backlog_.MendJournal();
  Report(caught_up);
  for (Request& request : requests) request.done(request.status);
}

absl::Status Ledger::SendBacklog() {
  for (bool overtaken = false; !backlog_.empty();) {
    KJ_RETURN_IF_ERROR(CatchUp());
    backlog_.DropTaken(*index_);
    if (backlog_.empty()) break;
    const Backlog::Part part = backlog_.Next(*index_, kChangesPerPart);
    const absl::StatusOr<int64_t> revision = store_->Append(part.token, part.writes);
    // An earlier try has moved the mark after all.
    if (absl::IsAborted(revision.status()) && !std::exchange(overtaken, true)) continue;
    write_status_ = revision.status();
    KJ_RETURN_IF_ERROR(write_status_);
    // The store had it before it was shown in the index, where it may hide a newer record.
    if (*revision <= part.shown_at) cursor_ = {};
    backlog_.Drop(part.entries);
  }
  return absl::OkStatus();
}

void Ledger::Append(Batch& batch, const absl::Status& backlog_sent) {
  batch.token = RandomId();
  absl::Status status = backlog_sent;
  if (status.ok()) {
    std::vector<RecordWrite> writes;
    for (const Request* request : batch.requests) {
      for (const Change& change : request->changes) {
        if (!WouldReplaceCleanTiming(*index_, change))
          writes.push_back({Encode(change), change.expected_revision});
      }
    }
    if (writes.empty()) return;
    status = store_->Append(batch.token, writes).status();
    batch.sent = true;
    if (!absl::IsAborted(status)) write_status_ = status;
  }
  for (Request* request : batch.requests) request->status = status;
}

// For a request that is refused for lack of room, it also sets the outcome.
bool Ledger::MayHold(Request& request) const {
  const bool wanted = request.holding == Holding::kInOutage
                          ? absl::IsUnavailable(request.status)
                          : request.holding == Holding::kAlways && !request.status.ok();
  const auto quarantines = [](const Change& change) {
    return std::holds_alternative<Quarantine>(change.fact);
  };
  if (!wanted) return false;
  if (backlog_.size() < options_.max_unstored || std::ranges::any_of(request.changes, quarantines))
    return true;
  request.status =
      Error(absl::StatusCode::kResourceExhausted, "the daemon is at its limit of ",
            options_.max_unstored, " unstored records, and ", request.status.message());
  return false;
}

void Ledger::Hold(Batch batch) {
  std::erase_if(batch.requests, [this](Request* request) { return !MayHold(*request); });
  if (batch.requests.empty()) return;
  const absl::Status saved = backlog_.Save(EntryFor(batch), cursor_.revision);
  for (Request* request : batch.requests) {
    if (saved.ok()) {
      request->status = absl::OkStatus();
    } else if (backlog_.has_journal()) {
      request->status = Error(saved.code(), "the journal cannot be written (", saved.message(),
                              "), and ", request->status.message());
    }
  }
  if (!saved.ok()) {
    std::erase_if(batch.requests,
                  [](const Request* request) { return request->holding != Holding::kAlways; });
    backlog_.Keep(EntryFor(batch), cursor_.revision);
  }
  RevisedChanges unrevised;
  for (const Request* request : batch.requests) {
    for (const Change& change : request->changes) {
      if (!WouldReplaceCleanTiming(*index_, change)) unrevised.emplace_back(change, 0);
    }
  }
  Apply(std::move(unrevised));
}

JournalEntry Ledger::EntryFor(const Batch& batch) const {
  JournalEntry entry{.token = batch.token, .in_doubt = batch.sent};
  for (const Request* request : batch.requests) {
    for (const Change& change : request->changes) {
      if (!WouldReplaceCleanTiming(*index_, change)) entry.records.push_back(Encode(change));
    }
  }
  return entry;
}

void Ledger::Evict() {
  std::vector<Change> erasures = PlanEviction(*index_, options_.max_measurements);
  for (std::vector<Change>& part : InParts(std::move(erasures))) {
    std::vector<Request> requests(1);
    requests[0] = {.changes = std::move(part), .done = [](const absl::Status&) {}};
    Commit(requests);
    if (!requests[0].status.ok()) return;
  }
}

absl::Status Ledger::CatchUp() {
  RevisedChanges changes;
  const uint64_t before = generation_;
  const absl::StatusOr<Cursor> next =
      store_->ReadSince(cursor_, [&](const Record& record, int64_t revision) {
        absl::StatusOr<Change> change = Decode(record);
        if (!change.ok()) return change.status();
        if (changes.size() >= kChangesPerUpdate && !AreOfOneProblem(changes.back().first, *change))
          Apply(std::exchange(changes, {}));
        changes.emplace_back(*std::move(change), revision);
        return absl::OkStatus();
      });
  if (absl::IsOutOfRange(next.status())) {
    KJ_RETURN_IF_ERROR(Reload(&Store::Snapshot));
    options_.on_update({.generation = generation_, .everything = true, .reloaded = true});
    return absl::OkStatus();
  }
  // The index is ahead of the cursor, in a history that may not outlive a failover.
  if (!next.ok() && generation_ != before) cursor_ = {};
  KJ_RETURN_IF_ERROR(next.status());
  Apply(std::move(changes));
  cursor_ = *next;
  return absl::OkStatus();
}

absl::Status Ledger::Reload(absl::StatusOr<Cursor> (Store::*read)(Store::Visitor)) {
  auto index = std::make_unique<Index>(options_.make_follower());
  const auto apply = [&index](const Record& record, int64_t revision) -> absl::Status {
    KJ_ASSIGN_OR_RETURN(Change change, Decode(record));
    index->Apply(std::move(change), revision);
    return absl::OkStatus();
  };
  KJ_ASSIGN_OR_RETURN(const Cursor cursor, (*store_.*read)(apply));
  return Adopt(std::move(index), cursor);
}

absl::Status Ledger::Adopt(std::unique_ptr<Index> index, const Cursor& cursor) {
  KJ_RETURN_IF_ERROR(backlog_.ShowIn(*index, cursor));
  cursor_ = cursor;
  index->UpdateFollower();
  const std::lock_guard lock(index_mutex_);
  index_.swap(index);
  ++generation_;
  return absl::OkStatus();
}

void Ledger::Apply(RevisedChanges changes) {
  if (changes.empty()) return;
  IndexUpdate update;
  for (const auto& [change, revision] : changes) NoteEffect(change.fact, update);
  {
    const std::lock_guard lock(index_mutex_);
    for (auto& [change, revision] : changes) index_->Apply(std::move(change), revision);
    index_->UpdateFollower();
    update.generation = ++generation_;
  }
  options_.on_update(update);
}

void Ledger::Report(const absl::Status& read_status) {
  // A store that can be read again takes writes again, which a full one may not.
  if (absl::IsUnavailable(write_status_)) write_status_ = absl::OkStatus();
  const absl::Status status = read_status.ok() ? write_status_ : read_status;
  std::unique_lock lock(mutex_);
  const absl::Status earlier = std::exchange(health_, status);
  held_ = {.unstored = backlog_.size(),
           .only_in_memory = backlog_.only_in_memory(),
           .for_other_stores = backlog_.for_other_stores()};
  if (read_status.ok()) caught_up_ = std::chrono::steady_clock::now();
  lock.unlock();
  if (status != earlier) options_.on_new_health(status);
  // To store what is held without waiting for the next poll.
  if (status.ok() && !earlier.ok()) eventfd_write(wake_.get(), 1);
}

std::vector<std::vector<Change>> InParts(std::vector<Change> changes) {
  std::vector<std::vector<Change>> parts;
  for (Change& change : changes) {
    if (parts.empty() || parts.back().size() == kChangesPerPart) parts.emplace_back();
    parts.back().push_back(std::move(change));
  }
  return parts;
}

}  // namespace kjudge
