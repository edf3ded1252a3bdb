#include "kernels/cpu/map_kernels.h"
#include "kernels/cpu/simd/unary_math.h"
#include "kernels/cpu/unary.source_hash.h"

namespace kjudge {

void AddUnaryKernels(int threads, Registry& registry) {
  AddMapTable(SimdOrigin(kUnarySourceHash), UnaryMath(), threads, registry);
}

}  // namespace kjudge
