#include "kernels/base/hash.h"

#include <xxhash.h>

#include <random>

namespace kjudge {

uint64_t StableHash(const void* data, size_t size, uint64_t seed) {
  return XXH3_64bits_withSeed(data, size, seed);
}

std::pair<uint64_t, uint64_t> StableHash128(absl::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return {hash.high64, hash.low64};
}

uint64_t RandomId() {
  static thread_local std::random_device source("/dev/urandom");
  return std::uniform_int_distribution<uint64_t>(1)(source);
}

}  // namespace kjudge
