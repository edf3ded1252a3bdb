#include "server/sharing/lease_wait.h"

// A search's leader holds the problem's lease from its first batch to its end, which keeps other
// daemons off. Each helper holds a lease of its own, on its device.
namespace kjudge {

bool LeaseWait::HasLeader(const Search& search) const {
  const LeaseWait* holder = office_.HolderOf(office_.table().HolderOf(claim_.contest));
  return holder != nullptr && holder->tenure_.search.get() == &search;
}

bool LeaseWait::OfferHelp() {
  std::shared_ptr<Search> search = office_.SearchOf(claim_.contest);
  if (search == nullptr || !search->takes_helpers() || !search->Suits(contest()) || !can_tune_ ||
      claim_.within != 0 || !IsInTime() || !HasLeader(*search))
    return false;
  const LeaseTable::Claim own{contest().HelpersKey(claim_.device), claim_.device};
  if (office_.table().InTheWayOf(own) != 0 || office_.WasJustElsewhere(own.contest)) return false;
  Acquire(own);
  helped_ = tenure_.search = std::move(search);
  return true;
}

// A rank that would wait no longer may have made the job's pick, and be waiting for the leader.
bool LeaseWait::IsDoneWithSearch() const {
  if (!Leads()) return !IsInTime() || !HasLeader(*tenure_.search);
  return choice().JobsPickAt(tenure_.job_key) != tenure_.jobs_pick;
}

void LeaseWait::AskForBatch() {
  if (IsDoneWithSearch()) {
    office_.planner().Post(
        [search = tenure_.search, fence = tenure_.fence] { search->Finish(fence); });
    StepDown();
    return;
  }
  state_ = State::kPlanning;
  missed_news_ = false;
  office_.planner().Do(
      [search = tenure_.search, fence = tenure_.fence, leads = Leads(),
       compiles = contest().search.value_or(SearchLimits()).parallel_compiles] {
        return search->Next(fence, leads, compiles);
      },
      [self = Share(this)](Search::Turn turn) { self->OnTurn(std::move(turn)); });
}

void LeaseWait::OnTurn(Search::Turn turn) {
  if (state_ != State::kPlanning) return;
  if (!turn.order.empty()) {
    Grant(std::move(turn.order));
    office_.NoteNews();
  } else if (!turn.is_parked) {
    has_led_search_ |= Leads();
    StepDown();
  } else if (missed_news_) {
    AskForBatch();
  } else {
    state_ = State::kParked;
    Pause(Next::kReviewLater);
  }
}

void LeaseWait::WatchHelpers() {
  office_.table().Renew(tenure_.fence, Clock::now());
  office_.clerk().Post(Renewal());
  DropLapsedHelpers();
  AskForBatch();
}

void LeaseWait::DropLapsedHelpers() {
  for (LeaseWait* holder : office_.holders()) {
    if (holder->tenure_.search != tenure_.search || holder->state_ != State::kHolding ||
        holder->tenure_.renewals_in_store > 0 ||
        !office_.table().HasLapsed(holder->tenure_.fence, Clock::now()))
      continue;
    holder->Lose(Failure::kHang);
    holder->End(LapsedError());
  }
}

}  // namespace kjudge
