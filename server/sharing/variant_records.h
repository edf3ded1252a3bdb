#pragma once

#include <string>
#include <vector>

#include "kernels/ranking/combine.h"
#include "server/sharing/contest.h"

namespace kjudge {

// What the store knows of one variant on one problem, for a caller in one context.
struct VariantRecord {
  VariantRecord(const KernelInfo& variant, const CombinedTimings& timings,
                const Standings& standings, const Verdicts& verdicts);

  bool HasTime() const { return timed && unusable == nullptr && !banned; }
  bool WantsRetake() const { return timed && timing->contended && timing->retakes < kMaxRetakes; }

  const std::string* name;
  const CombinedTiming* timing;
  bool timed;
  bool banned;
  const std::string* unusable;  // Why.
  bool judged = false;
  bool wrong = false;
  bool unchecked = false;
};

// One for each variant of a contest, in order. They refer to the index.
class VariantRecords {
 public:
  VariantRecords(const Contest& contest, const Index& index);
  VariantRecords(const VariantRecords&) = delete;

  const std::vector<VariantRecord>& all() const { return records_; }

 private:
  CombinedTimings timings_;
  Verdicts verdicts_;
  std::vector<VariantRecord> records_;
};

}  // namespace kjudge
