#pragma once

#include <map>
#include <string>
#include <vector>

#include "judge_store/ledger.h"

namespace kjudge {

// Everything that one import writes. It goes to the store in one append, so all of it or none.
class ImportBatch {
 public:
  // These are written first, in their order.
  void Add(const Change& change);
  // These are written by class and subject, so that the database writes each page of its index
  // once. Those with the same class and subject keep their order.
  void AddAbout(const std::string& device_class, const std::string& subject, const Change& change);

  absl::Status CheckSize() const;
  absl::Status Commit(Ledger& ledger) &&;

 private:
  std::vector<RecordWrite> writes_;
  std::map<std::string, std::map<std::string, std::vector<Record>>> by_subject_;
  size_t size_ = 0;
};

}  // namespace kjudge
