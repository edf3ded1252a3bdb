#include "server/report/misses.h"

#include <algorithm>
#include <map>
#include <set>

#include "server/report/dispatches.h"

namespace kjudge {

std::vector<Miss> ListMisses(const Ledger& ledger, const Dispatcher& dispatcher,
                             const std::string& device_class) {
  using Weight = std::pair<int64_t, int64_t>;
  struct Group {
    Miss miss;
    Weight heaviest{-1, 0};
    std::set<std::string> problems;
  };
  std::map<std::tuple<std::string, std::string, std::string>, Group> groups;
  ForEachDispatch(ledger, dispatcher, device_class, [&groups](const DispatchCount& dispatch) {
    if (!dispatch.is_miss()) return;
    const DeviceClass& hardware = dispatch.device_class;
    const std::string name = hardware.backend.empty() ? "" : hardware.Name();
    const std::string key = dispatch.structure_key.value_or("");
    const std::string op = dispatch.problem.substr(0, dispatch.problem.find(' '));
    auto& [miss, heaviest, problems] = groups[{name, op, key}];
    const Candidate& pick = dispatch.pick;
    const Weight weight{
        SaturatingMultiply(dispatch.count, SaturatingAdd(pick.kernel_ns, pick.layout_ns)),
        dispatch.count};
    if (weight > heaviest) {
      heaviest = weight;
      miss = {key, name, dispatch.problem, pick.name, pick.impl_id, 0, miss.count, miss.total_ns};
    }
    problems.insert(dispatch.problem);
    miss.problems = std::ssize(problems);
    miss.count = SaturatingAdd(miss.count, dispatch.count);
    miss.total_ns = SaturatingAdd(miss.total_ns, weight.first);
  });
  std::vector<Miss> misses;
  misses.reserve(groups.size());
  for (auto& [key, group] : groups) misses.push_back(std::move(group.miss));
  std::ranges::stable_sort(misses, std::greater<>(),
                           [](const Miss& miss) { return Weight(miss.total_ns, miss.count); });
  return misses;
}

}  // namespace kjudge
