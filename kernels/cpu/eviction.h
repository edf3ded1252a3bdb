#pragma once

#include <cstddef>
#include <span>

namespace kjudge {

// Takes the bytes out of every cache. It does nothing on a CPU that has no quick way to.
void EvictFromCaches(std::span<const std::byte> bytes);

}  // namespace kjudge
