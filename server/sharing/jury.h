#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "server/sharing/variant_records.h"

namespace kjudge {

// Who votes where the configs of a search disagree: the default, and then a random sample. Those
// that were tried would be no fair vote, since a config may be fast because it is wrong.
class Jury {
 public:
  struct Panel {
    std::vector<uint32_t> members;
    int64_t newcomers = 0;  // Each costs a trial if it is asked.
  };

  Jury() = default;  // For an op whose reference decides.
  // One that was outvoted still votes. One that is banned or cannot run does not.
  Jury(std::span<const uint32_t> sample, const std::vector<VariantRecord>& records,
       std::optional<uint32_t> anchor);

  Panel Summon(const std::vector<bool>& has_run, int64_t most_newcomers) const;
  // A config from each side of a vote that is still open. Checking them has it taken again.
  const std::vector<uint32_t>& opponents() const { return opponents_; }

 private:
  std::vector<uint32_t> members_;
  std::vector<uint32_t> opponents_;
};

}  // namespace kjudge
