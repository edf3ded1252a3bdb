#pragma once

#include <cstdint>
#include <map>
#include <ranges>
#include <tuple>
#include <variant>

#include "judge_store/facts.h"

namespace kjudge {

// Facts of one kind in the order of their keys, each with the revision that wrote it.
template <typename Fact>
class FactTable {
  struct ByKey {
    bool operator()(const Fact& a, const Fact& b) const {
      return RecordTraits<Fact>::Key(a) < RecordTraits<Fact>::Key(b);
    }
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

template <typename... Kinds>
std::tuple<FactTable<Kinds>...> TablesFor(const std::variant<Kinds...>& fact);
// One for each record type. Those of the arranged types stay empty.
using FactTables = decltype(TablesFor(Fact()));

}  // namespace kjudge
