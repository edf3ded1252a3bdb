#pragma once

#include <functional>
#include <vector>

#include "judge_store/sqlite/database.h"
#include "judge_store/store.h"

namespace kjudge {

// Takes a store to the next format version. The first makes kOldestStoreFormat from nothing.
using Migration = std::function<absl::Status(Database&)>;

// One for each version up to kStoreFormat. Released ones never change.
std::vector<Migration> StoreMigrations();

inline int64_t FormatAfter(const std::vector<Migration>& migrations) {
  return kOldestStoreFormat - 1 + std::ssize(migrations);
}

// Applies the missing ones in one transaction, so that a failure leaves the old version whole.
absl::Status Migrate(Database& database, const std::vector<Migration>& migrations);

inline constexpr int64_t kApplicationId = 0x6B6A6467;  // "kjdg"

}  // namespace kjudge
