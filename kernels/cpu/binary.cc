#include "kernels/cpu/binary.source_hash.h"
#include "kernels/cpu/map_kernels.h"
#include "kernels/cpu/simd/binary_math.h"

namespace kjudge {

void AddBinaryKernels(int threads, Registry& registry) {
  AddMapTable(SimdOrigin(kBinarySourceHash), BinaryMath(), threads, registry);
}

}  // namespace kjudge
