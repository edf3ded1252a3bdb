#include "server/sharing/lease_office.h"

#include <ranges>

namespace kjudge {

LeaseOffice::LeaseOffice(Ledger& ledger, const Staff& staff, std::chrono::milliseconds term)
    : ledger_(ledger),
      staff_(staff),
      term_(term),
      // From the clock, so that a restarted daemon's fences are above its earlier ones.
      table_(std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count()),
      records_(ledger, term) {}

uint64_t LeaseOffice::Reserve(const LeaseTable::Claim& claim, LeaseWait& holder) {
  const uint64_t fence = table_.Grant(claim, Clock::now(), term_);
  holders_[fence] = &holder;
  return fence;
}

void LeaseOffice::Release(uint64_t fence) {
  if (holders_.erase(fence) == 0) return;
  table_.Release(fence);
  clerk().Post([this, fence] { records_.Release(fence); });
  has_news_ = true;
}

LeaseWait* LeaseOffice::HolderOf(uint64_t fence) const {
  const auto found = holders_.find(fence);
  return found == holders_.end() ? nullptr : found->second;
}

std::vector<LeaseWait*> LeaseOffice::holders() const {
  const auto waits = std::views::values(holders_);
  return {waits.begin(), waits.end()};
}

std::shared_ptr<Search> LeaseOffice::SearchOf(const std::string& contest) const {
  const auto found = searches_.find(contest);
  std::shared_ptr<Search> search = found == searches_.end() ? nullptr : found->second.lock();
  return search != nullptr && !search->is_over() ? search : nullptr;
}

std::shared_ptr<Search> LeaseOffice::JoinSearch(const std::string& contest, const AskerPtr& asker,
                                                const std::string& first_variant) {
  std::shared_ptr<Search> running = SearchOf(contest);
  if (running != nullptr && running->Suits(*asker->choice.contest())) return running;
  std::erase_if(searches_, [](const auto& entry) { return entry.second.expired(); });
  auto search = std::make_shared<Search>(asker, first_variant, ledger_);
  searches_[contest] = search;
  return search;
}

void LeaseOffice::NoteElsewhere(const std::string& contest, bool leased) {
  elsewhere_.erase(contest);
  if (leased) elsewhere_.emplace(contest, Clock::now());
}

bool LeaseOffice::WasJustElsewhere(const std::string& contest) const {
  constexpr std::chrono::milliseconds kAskAgainAfter{500};
  const auto seen = elsewhere_.find(contest);
  return seen != elsewhere_.end() && Clock::now() - seen->second < kAskAgainAfter;
}

bool LeaseOffice::WaitsOnOtherDaemons() {
  constexpr std::chrono::seconds kForgotten{2};  // A waiter asks every second.
  std::erase_if(elsewhere_, [&, now = Clock::now()](const auto& seen) {
    return now - seen.second > kForgotten;
  });
  return !elsewhere_.empty();
}

}  // namespace kjudge
