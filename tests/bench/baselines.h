#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/core/problem.h"

namespace kjudge {

// A library called directly, with everything that can be prepared prepared.
struct Baseline {
  std::string name;
  std::function<void()> call;
};

struct BaselineOperands {
  const CheckedProblem& problem;
  std::span<const void* const> inputs;
  void* output;
};

// Each adds the ways in which its libraries can do the problem on `threads` threads. They share no
// code with kjudge's kernels.
void AddGemmBaselines(const BaselineOperands& operands, int threads,
                      std::vector<Baseline>& baselines);
void AddOneDnnPrimitive(const BaselineOperands& operands, int threads,
                        std::vector<Baseline>& baselines);

}  // namespace kjudge
