#pragma once

#include <initializer_list>
#include <span>
#include <string>

#include "absl/status/status.h"

namespace kjudge {

// Writes the parts in order. An existing file is replaced only when the new one is complete.
absl::Status ReplaceFile(const std::string& path,
                         std::initializer_list<std::span<const std::byte>> parts);

}  // namespace kjudge
