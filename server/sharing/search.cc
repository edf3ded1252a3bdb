#include "server/sharing/search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "kernels/base/checked_math.h"
#include "kernels/base/hash.h"
#include "server/sharing/search_priors.h"
#include "server/sharing/variant_records.h"

namespace kjudge {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

const TrialResult* Fastest(const std::vector<TrialResult>& results) {
  const auto best = std::ranges::min_element(results, {}, &TrialResult::nanoseconds);
  return best == results.end() || best->nanoseconds == kNever ? nullptr : &*best;
}

}  // namespace

Search::Search(AskerPtr opener, std::string first_variant, Ledger& ledger)
    : opener_(std::move(opener)),
      first_variant_(std::move(first_variant)),
      ledger_(ledger),
      allowance_(contest().search.value_or(SearchLimits())) {}

bool Search::Suits(const Contest& callers) const {
  const SearchLimits own = contest().search.value_or(SearchLimits());
  return callers.search && callers.search->trials == own.trials &&
         callers.search->budget_ns == own.budget_ns &&
         callers.search->spares_jury == own.spares_jury;
}

const std::string& Search::NameOf(uint32_t variant) const {
  return contest().catalogue->kernels()[variant].name;
}

void Search::Begin() {
  const Catalogue& catalogue = *contest().catalogue;
  const ParametersByName& parameters = opener_->choice.ask().parameters;
  std::vector<std::string> texts;
  for (const KernelInfo& variant : catalogue.kernels())
    texts.push_back(ParametersOf(variant.name, parameters));
  SearchSpace space(texts);
  std::vector<Prior> priors = GatherPriors(ledger_, contest(), parameters, space);
  strategy_ = std::make_unique<SearchStrategy>(
      std::move(space), std::move(priors),
      StableHash(contest().problem, StableHash(catalogue.class_name())));
  stages_.assign(texts.size(), Stage::kOpen);
  has_run_ = is_trial_ = std::vector(texts.size(), false);
  ReadResults();
  const SearchRecord fresh{catalogue.class_name(), contest().problem, catalogue.id()};
  const Ledger::View view = ledger_.Read();
  const SearchRecord* stored =
      passed_.empty() ? nullptr : view.index.table<SearchRecord>().Find(fresh);
  allowance_.Begin(stored == nullptr ? fresh : *stored, stored != nullptr, trials_, texts.size());
  CountTrials();
  if (!passed_.empty()) {
    Resume(view.index);
  } else if (UntimedJurors().empty()) {
    allowance_.Refund(trials_);
  }
}

void Search::Resume(const Index& index) {
  const VariantRecords records(contest(), index);
  // The first anchor's own timing is all that ties its batch to the others, so it stays the anchor.
  absl::flat_hash_map<ImplId, int> anchored;
  for (const Observation& seen :
       index.Observations(contest().catalogue->class_name(), contest().problem)) {
    if (seen.anchor != nullptr) ++anchored[*seen.anchor];
  }
  const bool was_overturned =
      contest().any_reference && std::ranges::any_of(records.all(), &VariantRecord::wrong);
  int most = 0;
  for (const uint32_t variant : passed_) {
    if (was_overturned && !records.all()[variant].judged) {
      doubted_.push_back(variant);
    } else if (const int count = anchored[contest().catalogue->kernels()[variant].id];
               count > most) {
      most = count;
      anchor_ = variant;
    }
  }
  // Verdicts from after the vote was overturned are the ones to judge the rest by.
  const auto is_judged = [&](uint32_t variant) { return records.all()[variant].judged; };
  if (doubted_.empty()) return;
  std::ranges::stable_partition(passed_, is_judged);
  if (most == 0) anchor_ = passed_.front();
}

void Search::ReadResults() {
  const Ledger::View view = ledger_.Read();
  const VariantRecords records(contest(), view.index);
  const size_t passed_before = passed_.size();
  bool is_overturned = false;
  state_ = {};
  for (uint32_t i = 0; i < stages_.size(); ++i) {
    const VariantRecord& record = records.all()[i];
    Stage& stage = stages_[i];
    has_run_[i] = has_run_[i] || record.timed || (record.judged && contest().context != 0);
    if (record.HasTime()) {
      if (std::exchange(stage, Stage::kPassed) != Stage::kPassed) passed_.push_back(i);
      is_trial_[i] = true;
      state_.results.push_back({i, static_cast<double>(record.timing->kernel_ns)});
    } else if (record.banned || (record.unusable != nullptr && record.timing == nullptr)) {
      stage = Stage::kBarred;
    } else if (record.unusable != nullptr) {
      is_overturned |= std::exchange(stage, Stage::kFailed) == Stage::kPassed && record.wrong;
      has_run_[i] = true;
      state_.results.push_back({i, kNever});
    } else if (stage != Stage::kHanded) {
      stage = Stage::kOpen;
      state_.open.push_back(i);
    }
  }
  if (is_overturned)
    doubted_.assign(passed_.begin(), passed_.begin() + static_cast<ptrdiff_t>(passed_before));
  const auto is_out = [this](uint32_t variant) { return stages_[variant] != Stage::kPassed; };
  std::erase_if(passed_, is_out);
  std::erase_if(doubted_, is_out);
  for (const Batch& batch : std::views::values(batches_))
    state_.pending.insert(state_.pending.end(), batch.entrants.begin(), batch.entrants.end());
  CountTrials();
  ChooseAnchor(is_overturned);
  if (contest().any_reference) ReadVote(records.all(), is_overturned);
}

void Search::ReadVote(const std::vector<VariantRecord>& records, bool is_overturned) {
  const bool was_open = jury_.is_open();
  if (is_overturned) jury_.NoteOverturned();
  jury_.Read(strategy_->shuffled(), records, anchor_);
  if (!was_open || jury_.is_open() || is_overturned) return;
  // They passed while the vote was in doubt, and can now be verified.
  for (const uint32_t variant : passed_) {
    if (records[variant].unchecked) doubted_.push_back(variant);
  }
}

void Search::CountTrials() {
  const bool counts_jurors = allowance_.LimitsJurors() || !contest().any_reference;
  trials_ = std::ranges::count(counts_jurors ? has_run_ : is_trial_, true);
}

void Search::ChooseAnchor(bool is_overturned) {
  if (is_overturned && !passed_.empty()) anchor_ = passed_.back();
  if (anchor_ && stages_[*anchor_] == Stage::kPassed) return;
  const TrialResult* best = Fastest(state_.results);
  anchor_ = best == nullptr ? std::nullopt : std::optional(best->variant);
}

bool Search::IsJuryDue() const {
  return jury_.is_open() || (!jury_.has_sat() && allowance_.Affords(kLeastTrialsForAJury));
}

bool Search::AwaitsVote() const { return IsJuryDue() && jury_.Summon(has_run_, 1).newcomers > 0; }

size_t Search::Room() const {
  if (IsGoingInCircles()) return 0;
  int64_t unreserved = allowance_.most_trials() - trials_;
  for (const Batch& batch : std::views::values(batches_))
    unreserved -= allowance_.LimitsJurors() ? batch.jury.newcomers : 0;
  const int64_t room = std::min({allowance_.Room(trials_), unreserved, std::ssize(state_.open)});
  return static_cast<size_t>(std::max<int64_t>(room, 0));
}

// Small batches learn sooner. Large ones spend less on the anchor, and on reading the results.
size_t Search::BatchSize(size_t room, int parallel_compiles) const {
  constexpr int64_t kLeastBatches = 12;
  const int64_t growing = std::max(std::clamp<int64_t>(trials_ / kLeastBatches, 4, 16),
                                   std::min<int64_t>(trials_ / 64, 128));
  const int64_t compiles = std::min(parallel_compiles, 32);
  const int64_t usual =
      std::max(growing, std::min(compiles, allowance_.most_trials() / kLeastBatches));
  const size_t share = std::max<size_t>(room / (batches_.size() + 1), std::min<size_t>(room, 2));
  return std::min(std::max<size_t>(usual, anchor_ ? 0 : strategy_->opening_size()), share);
}

std::vector<uint32_t> Search::ChooseBatch(size_t size) {
  // The default is checked against, and is what a gain is reckoned from.
  std::vector<uint32_t> batch;
  const auto first = static_cast<uint32_t>(contest().by_name.at(first_variant_) -
                                           contest().catalogue->kernels().data());
  for (const uint32_t variant : {0U, first}) {
    if (batch.size() < size && std::erase(state_.open, variant) > 0) batch.push_back(variant);
  }
  state_.pending.insert(state_.pending.end(), batch.begin(), batch.end());
  for (const uint32_t variant : strategy_->NextBatch(state_, size - batch.size())) {
    batch.push_back(variant);
    std::erase(state_.open, variant);
  }
  return batch;
}

// The best of many single timings is partly luck, so the closest meet in one batch.
std::vector<uint32_t> Search::Finalists() const {
  constexpr size_t kMost = 4;
  std::vector<TrialResult> results = state_.results;
  std::ranges::stable_sort(results, {}, &TrialResult::nanoseconds);
  std::vector<uint32_t> finalists;
  for (const TrialResult& result : results | std::views::take(kMost)) {
    if (result.nanoseconds <= 1.1 * results[0].nanoseconds) finalists.push_back(result.variant);
  }
  if (finalists.size() < 2 || batches_handed_ < 2 || !allowance_.HasTimeFor(finalists.size() + 1))
    return {};
  std::erase(finalists, anchor_);
  return finalists;
}

// They are compiled and have had their trial, so timing them is cheap and within the limit.
std::vector<uint32_t> Search::UntimedJurors() const {
  constexpr size_t kMost = 16;
  std::vector<uint32_t> jurors;
  for (const uint32_t variant : state_.open) {
    if (has_run_[variant] && jurors.size() < kMost) jurors.push_back(variant);
  }
  return jurors;
}

JuryPanel Search::SummonJury() const {
  constexpr int64_t kMostInReserve = 48;
  const bool is_due = IsJuryDue();
  int64_t allowed = kUnbounded;
  if (allowance_.LimitsJurors()) {
    allowed = batches_.empty() ? allowance_.most_trials() - trials_ : 0;
    // Most batches need no vote, so most trials are left for other ranks.
    if (anchor_ && !is_due) allowed = std::min(allowed / 2, kMostInReserve);
  }
  JuryPanel panel = jury_.Summon(has_run_, allowed);
  panel.is_due = is_due;
  return panel;
}

LeaseOrder Search::Hand(uint64_t fence, std::vector<uint32_t> entrants) {
  LeaseOrder order{.is_batch = true, .after_loss = has_lost_batch_, .is_opening = !anchor_};
  for (const uint32_t variant : entrants) {
    order.entrants.push_back(NameOf(variant));
    if (stages_[variant] == Stage::kOpen) stages_[variant] = Stage::kHanded;
    has_run_[variant] = is_trial_[variant] = true;
  }
  CountTrials();
  if (anchor_) order.anchor = NameOf(*anchor_);
  order.reference =
      NameOf(contest().any_reference ? anchor_.value_or(entrants.empty() ? 0 : entrants[0]) : 0);
  for (const uint32_t variant : doubted_) order.rechecks.push_back(NameOf(variant));
  if (jury_.is_open()) {
    for (const uint32_t variant : jury_.opponents()) order.rechecks.push_back(NameOf(variant));
  }
  order.jury = SummonJury();
  if (const std::optional<int64_t> left = allowance_.NanosecondsLeft())
    order.seconds_left = static_cast<double>(std::max<int64_t>(*left, 0)) / 1e9;
  batches_[fence] = {std::move(entrants), std::exchange(doubted_, {}), anchor_, Clock::now(),
                     order.jury};
  ++batches_handed_;
  return order;
}

void Search::Finish(uint64_t fence) {
  const auto reported = batches_.extract(fence);
  strategy_ ? ReadResults() : Begin();
  const TrialResult* best = Fastest(state_.results);
  allowance_.NoteResults(best == nullptr ? std::nullopt : std::optional(best->nanoseconds),
                         trials_);
  if (reported.empty()) return;
  const Batch& batch = reported.mapped();
  allowance_.NotePace(Clock::now() - batch.handed, batch.entrants.size() + (batch.anchor ? 1 : 0));
  // Its results were dropped if another rank's batch outvoted its anchor meanwhile.
  const bool is_void = batch.anchor && stages_[*batch.anchor] == Stage::kFailed;
  if (anchor_ && !is_void) jury_.NoteSitting(batch.jury, has_run_);
  const bool was_cut_short = anchor_ && allowance_.NanosecondsLeft().value_or(1) <= 0;
  if (!is_void && !was_cut_short) return;
  Reopen(batch, /*have_run=*/is_void);
  ReadResults();
}

void Search::Reopen(const Batch& batch, bool have_run) {
  for (const uint32_t variant : batch.entrants) {
    if (stages_[variant] != Stage::kHanded) continue;
    stages_[variant] = Stage::kOpen;
    has_run_[variant] = is_trial_[variant] = have_run;
  }
}

Search::Turn Search::Next(uint64_t fence, bool leads, int parallel_compiles) {
  if (is_over_) return {};
  const bool has_reported = batches_.contains(fence);
  Finish(fence);
  allowance_.NoteVote(jury_.is_in_doubt() || !jury_.has_sat());
  if (leads && anchor_ && has_reported)
    ledger_.WriteAsync({{allowance_.SoFar()}}, [](const absl::Status&) {});
  const size_t room = has_had_final_ ? 0 : Room();
  const size_t size = BatchSize(room, parallel_compiles);
  const bool may_share = anchor_ && !AwaitsVote();
  takes_helpers_ = false;
  if (size > 0 && (may_share || batches_.empty())) {
    LeaseOrder order = Hand(fence, ChooseBatch(size));
    takes_helpers_ = may_share && Room() > 0;
    return {std::move(order)};
  }
  if (!leads) return {};
  return batches_.empty() ? Conclude(fence) : Turn{.is_parked = true};
}

// For when the limit is reached and nothing has run.
LeaseOrder Search::LastHope() const {
  const auto first = std::ranges::find(stages_, Stage::kHanded);
  if (first == stages_.end() || !contest().any_reference) return {};
  // On its own, its holder raises its error.
  const std::string& name = NameOf(static_cast<uint32_t>(first - stages_.begin()));
  return {.reference = name, .entrants = {name}};
}

Search::Turn Search::Conclude(uint64_t fence) {
  const bool may_go_on = !IsGoingInCircles() && (!anchor_ || allowance_.HasTimeFor(1));
  if (std::vector<uint32_t> jurors = UntimedJurors(); may_go_on && !jurors.empty())
    return {Hand(fence, std::move(jurors))};
  if (may_go_on && anchor_ && IsJuryDue() && SummonJury().newcomers > 0) {
    if (!jury_.is_open()) doubted_.push_back(*anchor_);  // For the jury to judge.
    return {Hand(fence, {})};
  }
  const bool is_first_time = !std::exchange(has_had_final_, true);
  std::vector<uint32_t> last = anchor_ && is_first_time ? Finalists() : std::vector<uint32_t>();
  if (!last.empty() || (anchor_ && !doubted_.empty())) return {Hand(fence, std::move(last))};
  if (!anchor_ && is_first_time) {
    if (LeaseOrder order = LastHope(); !order.empty()) return {std::move(order)};
  }
  // After an error, the timings' write has said why.
  if (anchor_)
    ledger_.WriteOrHold({{allowance_.AtEnd(trials_, state_.open.empty())}}).IgnoreError();
  is_over_ = true;
  return {};
}

void Search::Leave(uint64_t fence, bool is_lost) {
  const auto lost = batches_.extract(fence);
  if (lost.empty()) return;
  has_lost_batch_ |= is_lost;
  has_had_final_ = false;
  doubted_.insert(doubted_.end(), lost.mapped().rechecks.begin(), lost.mapped().rechecks.end());
  Reopen(lost.mapped(), /*have_run=*/false);
}

}  // namespace kjudge
