#include "kernels/cpu/eviction.h"

namespace kjudge {

void EvictFromCaches([[maybe_unused]] std::span<const std::byte> bytes) {
#ifdef __x86_64__
  constexpr size_t kLine = 64;
  if (!__builtin_cpu_supports("clflushopt")) return;
  for (size_t at = 0; at < bytes.size(); at += kLine)
    asm volatile("clflushopt %0" : : "m"(bytes[at]));
  asm volatile("mfence" : : : "memory");
#endif
}

}  // namespace kjudge
