#pragma once

#include "judge_store/index.h"
#include "kernels/ranking/prediction/measured_shapes.h"

namespace kjudge {

// Keeps what predictions are made from in step with an index.
class FollowedShapes final : public IndexFollower {
 public:
  // For an index whose follower is of this kind, or that has none, which gives null.
  static const MeasuredShapes* Of(const Index& index) {
    const auto* follower = static_cast<const FollowedShapes*>(index.follower());
    return follower == nullptr ? nullptr : &follower->shapes_;
  }

  void Update(const std::string& device_class, const std::string& problem,
              std::span<const Observation> observations) override {
    shapes_.Update(device_class, problem, observations);
  }

 private:
  MeasuredShapes shapes_;
};

}  // namespace kjudge
