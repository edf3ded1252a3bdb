#include "server/dispatch/usage_meter.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/base/checked_math.h"
#include "kernels/base/hash.h"

namespace kjudge {
namespace {

constexpr std::chrono::seconds kUsageWritePeriod{30};

}  // namespace

UsageMeter::UsageMeter(Ledger& ledger, std::string counter, std::string host)
    : ledger_(ledger),
      counter_(std::move(counter)),
      host_(std::move(host)),
      next_write_(TaskLoop::Clock::now() + kUsageWritePeriod),
      loop_([this] { return OnTimer(); }) {}

void UsageMeter::Count(const std::string& device_class, const std::string& problem,
                       const ImplId& kernel, int64_t calls) {
  const uint64_t key = StableHash(
      problem,
      StableHash(device_class, StableHash(kernel.kernel_source, kernel.kernel_revision_hash)));
  const std::lock_guard lock(mutex_);
  if (const auto known = tallies_.find(key); known != tallies_.end()) {
    known->second.usage.count = SaturatingAdd(known->second.usage.count, calls);
  } else if (tallies_.size() < kMostPending) {
    tallies_.emplace(key, Tally{{counter_, device_class, problem, kernel, calls, host_}});
  }
}

TaskLoop::Clock::time_point UsageMeter::OnTimer() {
  if (TaskLoop::Clock::now() < next_write_) return next_write_;
  Store(/*exactly=*/false).IgnoreError();  // The counts are kept for the next time.
  return next_write_ = TaskLoop::Clock::now() + kUsageWritePeriod;
}

absl::Status UsageMeter::Close() {
  if (absl::Status flushed = Flush(); !absl::IsUnavailable(flushed)) return flushed;
  const std::lock_guard one_at_a_time(store_mutex_);
  // Under a counter of their own, they add to stored counts that the index may lack.
  const std::string counter =
      absl::StrCat(counter_, " ", std::chrono::system_clock::now().time_since_epoch().count());
  std::vector<Change> changes;
  {
    const std::lock_guard lock(mutex_);
    for (auto& [key, tally] : std::exchange(tallies_, {})) {
      tally.usage.counter = counter;
      changes.push_back({std::move(tally.usage)});
    }
  }
  for (std::vector<Change>& part : InParts(std::move(changes)))
    KJ_RETURN_IF_ERROR(ledger_.WriteOrHoldInOutage(std::move(part)));
  return absl::OkStatus();
}

absl::Status UsageMeter::Store(bool exactly) {
  const std::lock_guard one_at_a_time(store_mutex_);
  // The index may lack the stored counts, which these would then replace.
  if (absl::Status health = ledger_.health(); absl::IsUnavailable(health)) return health;
  // Only this method erases a tally or sets its base, and a tally's key never changes.
  struct Due {
    uint64_t key;
    Tally* tally;
    int64_t calls;
  };
  std::vector<Due> due;
  {
    const std::lock_guard lock(mutex_);
    due.reserve(tallies_.size());
    for (auto& [key, tally] : tallies_) due.push_back({key, &tally, tally.usage.count});
  }
  exactly |= due.size() > kMostPending / 2;
  std::erase_if(due, [&](const Due& entry) {
    if (!entry.tally->base) {
      const Ledger::View view = ledger_.Read();
      const Usage* stored = view.index.table<Usage>().Find(entry.tally->usage);
      entry.tally->base = stored == nullptr ? 0 : stored->count;
    }
    return !exactly && entry.calls < *entry.tally->base / 10;
  });
  for (size_t first = 0; first < due.size(); first += kChangesPerPart) {
    const auto part = std::span(due).subspan(first, std::min(kChangesPerPart, due.size() - first));
    std::vector<Change> changes;
    for (const auto& [key, tally, calls] : part) {
      const Usage& usage = tally->usage;
      changes.push_back({Usage{counter_, usage.device_class, usage.problem, usage.kernel,
                               SaturatingAdd(tally->base.value_or(0), calls), host_}});
    }
    KJ_RETURN_IF_ERROR(ledger_.Write(std::move(changes)));
    for (const auto& [key, tally, calls] : part) {
      const std::lock_guard lock(mutex_);
      tally->base = SaturatingAdd(tally->base.value_or(0), calls);
      tally->usage.count -= calls;
      if (tally->usage.count == 0) tallies_.erase(key);
    }
  }
  return absl::OkStatus();
}

}  // namespace kjudge
