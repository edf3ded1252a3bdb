#include "server/sharing/jury.h"

#include <algorithm>

namespace kjudge {

Jury::Jury(std::span<const uint32_t> sample, const std::vector<VariantRecord>& records,
           std::optional<uint32_t> anchor)
    : members_{0} {
  const auto is_outvoted = [](const VariantRecord& record) {
    return record.wrong && !record.banned;
  };
  members_.insert(members_.end(), sample.begin(), sample.end());
  std::erase_if(members_, [&](uint32_t variant) {
    const VariantRecord& record = records[variant];
    return record.banned || (record.unusable != nullptr && !record.wrong);
  });
  if (anchor && records[*anchor].judged && !records[*anchor].unchecked) return;
  const auto outvoted = std::ranges::find_if(records, is_outvoted);
  if (outvoted == records.end()) return;
  opponents_ = {static_cast<uint32_t>(outvoted - records.begin())};
  const auto upheld = std::ranges::find_if(members_, [&](uint32_t variant) {
    return records[variant].judged && !records[variant].wrong;
  });
  if (upheld != members_.end()) opponents_.push_back(*upheld);
}

Jury::Panel Jury::Summon(const std::vector<bool>& has_run, int64_t most_newcomers) const {
  Panel panel;
  for (const uint32_t variant : members_) {
    // Any later ones that have run were not chosen at random.
    if (!has_run[variant] && panel.newcomers >= most_newcomers) break;
    panel.newcomers += has_run[variant] ? 0 : 1;
    panel.members.push_back(variant);
  }
  return panel;
}

}  // namespace kjudge
