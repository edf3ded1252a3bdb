#include "server/sharing/jury.h"

#include <algorithm>

namespace kjudge {

void Jury::Read(std::span<const uint32_t> shuffled, const std::vector<VariantRecord>& records,
                std::optional<uint32_t> anchor) {
  members_.clear();
  opponents_.clear();
  const auto admit = [&](uint32_t variant) {
    const VariantRecord& record = records[variant];
    if (!record.banned && (record.unusable == nullptr || record.wrong))
      members_.push_back({variant, record.wrong});
  };
  admit(0);
  std::ranges::for_each(shuffled, admit);
  if (anchor && records[*anchor].judged && !records[*anchor].unchecked) return;
  const auto outvoted = std::ranges::find_if(members_, &Member::is_outvoted);
  if (outvoted == members_.end()) return;
  opponents_ = {outvoted->variant};
  const auto upheld = std::ranges::find_if(members_, [&](const Member& member) {
    return records[member.variant].judged && !member.is_outvoted;
  });
  if (upheld != members_.end()) opponents_.push_back(upheld->variant);
}

void Jury::NoteSitting(const JuryPanel& panel, const std::vector<bool>& has_run) {
  if (!panel.is_due || panel.members.empty()) return;
  has_sat_ = true;
  const bool had_enough = panel.is_whole || !has_run[panel.members.back()];
  is_closed_ |= had_enough && !opponents_.empty();
}

void Jury::NoteOverturned() { has_sat_ = is_closed_ = false; }

JuryPanel Jury::Summon(const std::vector<bool>& has_run, int64_t most_newcomers) const {
  JuryPanel panel{.is_whole = true, .is_closed = is_closed_};
  for (const auto [variant, is_outvoted] : members_) {
    // A close vote may have taken thousands, which each later batch need not ask again.
    if (is_outvoted && !is_open()) continue;
    // Any later ones that have run were not chosen at random.
    if (!has_run[variant] && panel.newcomers >= most_newcomers) {
      panel.is_whole = false;
      break;
    }
    panel.newcomers += has_run[variant] ? 0 : 1;
    panel.members.push_back(variant);
  }
  return panel;
}

}  // namespace kjudge
