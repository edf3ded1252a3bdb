#pragma once

#include <memory>
#include <string>
#include <vector>

#include "judge_store/store.h"
#include "tests/support/matchers.h"

namespace kjudge {

// Any two numbers will do for the log.
enum class RecordType : uint8_t { kBan = 5, kPin = 6 };

using Log = std::vector<std::string>;

inline RecordWrite Put(const std::string& key, std::optional<std::string> value,
                       std::optional<int64_t> expected = std::nullopt) {
  return {{RecordType::kPin, key, std::move(value)}, expected};
}

class StoreFixture : public testing::Test {
 protected:
  absl::StatusOr<int64_t> Append(const std::vector<RecordWrite>& writes) {
    return store_->Append(++token_, writes);
  }

  // Entries are "REVISION KEY=VALUE". Both move `cursor_`.
  Log Snapshot() { return Read(true).value(); }
  absl::StatusOr<Log> Changes() { return Read(false); }

  std::unique_ptr<Store> store_;
  Cursor cursor_;
  uint64_t token_ = 0;

 private:
  absl::StatusOr<Log> Read(bool snapshot) {
    Log log;
    const auto note = [&log](const Record& record, int64_t revision) {
      log.push_back(
          absl::StrCat(revision, " ", record.key, "=", record.value.value_or("(erased)")));
      return absl::OkStatus();
    };
    KJ_ASSIGN_OR_RETURN(cursor_,
                        snapshot ? store_->Snapshot(note) : store_->ReadSince(cursor_, note));
    return log;
  }
};

}  // namespace kjudge
