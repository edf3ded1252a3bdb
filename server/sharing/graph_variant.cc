#include "server/sharing/graph_variant.h"

#include <algorithm>

namespace kjudge {

bool IsWorthKeepingInGraph(const RankedList& ranked, const std::string& name, const ImplId& usual) {
  constexpr int64_t kWorthACompileNs = 1'000'000;  // Saved in each call.
  const auto kept = std::ranges::find(ranked.candidates, name, &Candidate::name);
  if (kept == ranked.candidates.end()) return false;
  return std::ranges::none_of(ranked.candidates, [&](const Candidate& rival) {
    const bool is_far_ahead =
        rival.evidence != Evidence::kNone && rival.total_ns < kept->total_ns / 2;
    return is_far_ahead &&
           (rival.impl_id == usual || kept->total_ns - rival.total_ns >= kWorthACompileNs);
  });
}

}  // namespace kjudge
