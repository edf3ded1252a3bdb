#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/core/dtype.h"
#include "kernels/core/ranked_list.h"

namespace kjudge {

// Which casts a plan may drop; docs/plan.md has the rules. The numbers are sent: append only.
enum class Fusion : uint8_t {
  kExact,    // Keeps every output's dtype, and removes no rounding.
  kRelaxed,  // Also drops a cast with one consumer that has a kernel at the source's dtype.
  kOff,
};

struct PlannedNode {
  std::string value;  // The name of what it produces.
  int line = 0;
  std::vector<std::string> inputs;  // The names of the graph's inputs and of earlier nodes.
  RankedList list;                  // Without a kernel, it has `no_kernel` set.
  DType dtype = DType::kF32;
  DType written_dtype = DType::kF32;  // What the graph as written gives the value.
};

struct DroppedCast {
  std::string value;
  int line = 0;
  std::string reason;  // For people.
};

// Both lists are in the graph's order.
struct GraphPlan {
  std::vector<PlannedNode> nodes;
  std::vector<DroppedCast> dropped;
};

}  // namespace kjudge
