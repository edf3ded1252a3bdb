#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/strings/string_view.h"

namespace kjudge {

// The same in every process and release (XXH3), so unlike absl::Hash it may be stored or sent.
uint64_t StableHash(const void* data, size_t size, uint64_t seed = 0);
inline uint64_t StableHash(absl::string_view text, uint64_t seed = 0) {
  return StableHash(text.data(), text.size(), seed);
}

// Wide enough to stand for the text itself.
std::pair<uint64_t, uint64_t> StableHash128(absl::string_view text);

// Never 0, which callers use for "none".
uint64_t RandomId();

}  // namespace kjudge
