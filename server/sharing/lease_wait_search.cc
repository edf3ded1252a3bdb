#include "server/sharing/lease_wait.h"

// A search's leader holds the problem's lease from its first batch to its end, which keeps other
// daemons off. Each helper holds a lease of its own, on its device.
namespace kjudge {

std::optional<Wait::Next> LeaseWait::AdvanceUnranked() {
  if (state_ == State::kParked) {
    office_.table().Renew(tenure_.fence, Clock::now());
    office_.clerk().Post(Renewal());
    DropLapsedHelpers();
    AskForBatch();
    return Next::kAwaitReply;
  }
  if (state_ != State::kWaiting || claim_.within != 0 || !IsInTime() ||
      office_.SearchOf(claim_.contest) == nullptr)
    return std::nullopt;
  if (LeaseInTheWay() == 0 || office_.table().HolderOf(claim_.contest) == 0) return std::nullopt;
  return OfferHelp() ? Next::kAwaitReply : Next::kReviewLater;
}

bool LeaseWait::OfferHelp() {
  std::shared_ptr<Search> search = office_.SearchOf(claim_.contest);
  if (search == nullptr || !search->takes_helpers() || !can_tune_ || !contest().search ||
      claim_.within != 0 || office_.table().HolderOf(claim_.contest) == 0)
    return false;
  const LeaseTable::Claim own{contest().HelpersKey(claim_.device), claim_.device};
  if (office_.table().InTheWayOf(own) != 0 || office_.WasJustElsewhere(own.contest)) return false;
  Acquire(own);
  tenure_.search = std::move(search);
  return true;
}

void LeaseWait::AskForBatch() {
  if (!Leads() && !IsInTime()) {
    office_.planner().Post(
        [search = tenure_.search, fence = tenure_.fence] { search->Finish(fence); });
    StepDown();
    return;
  }
  state_ = State::kPlanning;
  tenure_.missed_news = false;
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
  } else if (tenure_.missed_news) {
    AskForBatch();
  } else {
    state_ = State::kParked;
    Pause(Next::kReviewLater);
  }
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
