#pragma once

#include "kernels/cpu/map_plan.h"
#include "kernels/cpu/variant.h"

namespace kjudge {

// One elementwise function at its dtypes.
struct MapVariant {
  absl::string_view op;
  DTypes dtypes;
  MapFunction map;
  double error_bound = 0;
  MapFunction with_scalar = nullptr;  // As in MapMath.
};

// Adds it with ordinary stores, and with streaming ones for outputs too large for the cache.
void AddMapKernels(const Origin& origin, const MapVariant& variant, int threads,
                   Registry& registry);

// Adds each op of a table at each dtype that it has.
void AddMapTable(const Origin& origin, std::span<const MapMath> table, int threads,
                 Registry& registry);

}  // namespace kjudge
