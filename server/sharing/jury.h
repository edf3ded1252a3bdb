#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "server/sharing/variant_records.h"

namespace kjudge {

// Who votes on the configs of a search: the default, and then all the others in random order. Those
// that were tried would be no fair vote, since a config may be fast because it is wrong.
// One that has read nothing has no members, as suits an op whose reference decides.
class Jury {
 public:
  // One that is banned or cannot run has no vote.
  void Read(std::span<const uint32_t> shuffled, const std::vector<VariantRecord>& records,
            std::optional<uint32_t> anchor);
  // Once the results of a batch that had `panel` are read, and some variant has a time.
  void NoteSitting(const JuryPanel& panel, const std::vector<bool>& has_run);
  void NoteOverturned();

  JuryPanel Summon(const std::vector<bool>& has_run, int64_t most_newcomers) const;
  // Whether it has been asked about the anchor, whatever its batch showed.
  bool has_sat() const { return has_sat_ || members_.empty(); }
  bool is_in_doubt() const { return !opponents_.empty(); }
  bool is_open() const { return is_in_doubt() && !is_closed_; }
  // A config from each side of a vote that is open. Checking them has it taken again.
  const std::vector<uint32_t>& opponents() const { return opponents_; }

 private:
  struct Member {
    uint32_t variant = 0;
    bool is_outvoted = false;
  };

  std::vector<Member> members_;
  std::vector<uint32_t> opponents_;
  bool has_sat_ = false;
  bool is_closed_ = false;  // It verified nothing, and more jurors would not change that.
};

}  // namespace kjudge
