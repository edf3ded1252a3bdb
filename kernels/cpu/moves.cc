#include "kernels/cpu/map_kernels.h"
#include "kernels/cpu/moves.source_hash.h"
#include "kernels/cpu/simd/move_math.h"

namespace kjudge {
namespace {

// An integer output is whatever the op defines it as, and so is exact.
double CastError(DType from, DType to) {
  const bool fits = from == to || from == DType::kBool || BitsOf(to) > BitsOf(from);
  return fits ? 0 : RoundingErrorOf(to);
}

}  // namespace

void AddMoveKernels(int threads, Registry& registry) {
  const auto add = [&, origin = SimdOrigin(kMovesSourceHash)](const MapVariant& variant) {
    AddMapKernels(origin, variant, threads, registry);
  };
  for (const DType dtype : kMovableDTypes) {
    add({"copy", {dtype, dtype}, CastMath(dtype, dtype)});
    for (const DType condition : {DType::kU8, DType::kBool})
      add({"where", {condition, dtype, dtype, dtype}, WhereMath(dtype)});
    for (const DType to : kMovableDTypes)
      add({"cast", {dtype, to}, CastMath(dtype, to), CastError(dtype, to)});
  }
}

}  // namespace kjudge
