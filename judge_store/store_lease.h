#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "judge_store/ledger.h"

namespace kjudge {

// The right to tune something, among all daemons of a store. It is released when destroyed.
// Its methods wait for the store, so none may be called under a view of the index.
class StoreLease {
 public:
  // Nothing while another holds it. Once it is granted, the index has what the last holder stored.
  // While the store is away it is always granted, so that a daemon can tune for itself.
  static std::optional<StoreLease> Acquire(Ledger& ledger, std::string key,
                                           std::chrono::milliseconds term);

  // For a lease whose daemon may be gone. It does nothing unless the fence is the holder's.
  static void Release(Ledger& ledger, const std::string& key, uint64_t fence);

  StoreLease(StoreLease&& other) noexcept;
  StoreLease& operator=(StoreLease&&) = delete;
  ~StoreLease();

  // Whether it is still ours, as far as can be known. Whoever takes it over is given the note.
  bool Renew(std::chrono::milliseconds term, const std::string& note = "");
  // Lets it run out in place of releasing it.
  void Abandon() { grant_.fence = 0; }

  uint64_t fence() const { return grant_.fence; }
  // The note of the lapsed lease that this one replaced, if it did.
  const std::optional<std::string>& lapsed_note() const { return grant_.lapsed_note; }

 private:
  StoreLease(Ledger& ledger, std::string key, LeaseGrant grant)
      : ledger_(ledger), key_(std::move(key)), grant_(std::move(grant)) {}

  Ledger& ledger_;
  std::string key_;
  LeaseGrant grant_;  // Its fence is 0 if the store does not know of it.
};

}  // namespace kjudge
