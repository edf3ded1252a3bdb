#include "judge_store/store_lease.h"

namespace kjudge {

std::optional<StoreLease> StoreLease::Acquire(Ledger& ledger, std::string key,
                                              std::chrono::milliseconds term) {
  absl::StatusOr<LeaseGrant> grant;
  ledger
      .WithStore([&](Store& store) {
        grant = store.AcquireLease(key, term);
        return absl::OkStatus();
      })
      .IgnoreError();
  if (grant.ok() && grant->fence == 0) return std::nullopt;
  return StoreLease(ledger, std::move(key), std::move(grant).value_or(LeaseGrant{}));
}

StoreLease::StoreLease(StoreLease&& other) noexcept
    : ledger_(other.ledger_), key_(std::move(other.key_)), grant_(std::move(other.grant_)) {
  other.Abandon();
}

StoreLease::~StoreLease() { Release(ledger_, key_, grant_.fence); }

void StoreLease::Release(Ledger& ledger, const std::string& key, uint64_t fence) {
  if (fence == 0) return;
  // If this fails, it runs out.
  ledger.WithStore([&](Store& store) { return store.ReleaseLease(key, fence); }).IgnoreError();
}

bool StoreLease::Renew(std::chrono::milliseconds term, const std::string& note) {
  return grant_.fence == 0 || !absl::IsAborted(ledger_.WithStore([&](Store& store) {
           return store.RenewLease(key_, grant_.fence, term, note);
         }));
}

}  // namespace kjudge
