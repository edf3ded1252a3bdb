#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "judge_store/index.h"
#include "kernels/ranking/rank.h"
#include "server/records/followed_shapes.h"
#include "tests/support/catalogues.h"
#include "tests/support/matchers.h"

namespace kjudge {

using Names = std::vector<std::string>;

// Devices, their kernels and a real index, for asking what the ranking would be.
struct RankingWorld {
  explicit RankingWorld(std::vector<KernelInfo> kernels) {
    devices.emplace_back("cpu", CatalogueOf(std::move(kernels)));
  }

  void Record(const KernelInfo& kernel, Measurement value,
              std::optional<ImplId> anchor = std::nullopt) {
    const Catalogue& catalogue =
        (kernel.id.backend == "cpu" ? devices.front() : devices.back()).second;
    index.Apply({KeyedMeasurement{catalogue.class_name(), ProblemKey(problem), kernel.id,
                                  std::move(anchor), std::move(value)}},
                1);
    index.UpdateFollower();
  }

  std::span<const Observation> Observations() const {
    return index.Observations(devices[0].second.class_name(), ProblemKey(problem));
  }

  RankedList Ranked(Detail detail = Detail::kExplained) const {
    std::vector<Site> sites;
    sites.reserve(devices.size());
    for (const auto& [name, catalogue] : devices) {
      sites.push_back({name, &catalogue,
                       index.Observations(catalogue.class_name(), ProblemKey(problem)),
                       memory_bytes});
      sites.back().shapes = FollowedShapes::Of(index);
      sites.back().incumbent = index.IncumbentOf(catalogue.class_name(), ProblemKey(problem));
      if (adjust) adjust(sites.back());
    }
    RankInput input{problem, requirements, sites, index.standings(), host, pin, job_pick, detail};
    input.to_run = to_run;
    input.output_device = output_device;
    return Rank(input);
  }

  Names Order(Detail detail = Detail::kAll) const {
    Names names;
    for (const Candidate& candidate : Ranked(detail).candidates) names.push_back(candidate.name);
    return names;
  }

  Candidate Winner() const { return Ranked().candidates.at(0); }
  std::string FirstRejection() const { return Ranked().rejected.at(0).reason; }

  std::deque<std::pair<std::string, Catalogue>> devices;
  Index index{std::make_unique<FollowedShapes>()};
  CheckedProblem problem = ProblemOf("neg f32:10x25");
  Requirements requirements;
  int64_t memory_bytes = kUnbounded;
  std::string host = "here";
  std::string pin;
  std::optional<ImplId> job_pick;
  std::function<void(Site&)> adjust;
  bool to_run = false;
  std::string output_device;
};

inline void AddGpu(RankingWorld& world, std::vector<KernelInfo> kernels,
                   const std::string& name = "cuda:0") {
  DeviceRates rates = kInstantRates;
  rates.transfer_latency_ns = 5000;
  rates.transfer_bytes_per_ns = 10;
  world.devices.emplace_back(name, CatalogueOf(std::move(kernels), rates, "cuda"));
}

}  // namespace kjudge
