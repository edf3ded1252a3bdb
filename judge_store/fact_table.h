#pragma once

#include <cstdint>
#include <map>
#include <ranges>

#include "judge_store/facts.h"

namespace kjudge {

// The kinds that need no more than a FactTable.
template <typename Fact>
concept TableFact = std::is_same_v<Fact, UntimedPick> || std::is_same_v<Fact, RetimeOrder> ||
                    std::is_same_v<Fact, TunableLine> || std::is_same_v<Fact, Usage> ||
                    std::is_same_v<Fact, Verdicts> || std::is_same_v<Fact, Incumbent>;

// Facts of one kind in the order of their keys, each with the revision that wrote it.
template <typename Fact>
class FactTable {
  struct ByKey {
    bool operator()(const Fact& a, const Fact& b) const { return a.Key() < b.Key(); }
  };

 public:
  using Rows = std::map<Fact, int64_t, ByKey>;

  void Set(Fact fact, int64_t revision) {
    rows_.erase(fact);
    rows_.emplace(std::move(fact), revision);
  }
  void Erase(const Fact& fact) { rows_.erase(fact); }

  // The one with this one's key, or null.
  const Fact* Find(const Fact& like) const {
    const auto found = rows_.find(like);
    return found == rows_.end() ? nullptr : &found->first;
  }
  // Those from this one's key on.
  auto From(const Fact& like) const {
    return std::views::keys(std::ranges::subrange(rows_.lower_bound(like), rows_.end()));
  }
  auto facts() const { return std::views::keys(rows_); }
  const Rows& rows() const { return rows_; }
  size_t size() const { return rows_.size(); }

 private:
  Rows rows_;
};

}  // namespace kjudge
