#pragma once

#include <initializer_list>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace kjudge {

using WriteBytes = absl::FunctionRef<absl::Status(std::span<const std::byte>)>;

// Writes the parts in order. An existing file is replaced only when the new one is complete.
absl::Status ReplaceFile(const std::string& path,
                         std::initializer_list<std::span<const std::byte>> parts);

// The same for what `produce` writes, and only once that would survive a power loss.
absl::Status ReplaceFileDurably(const std::string& path,
                                absl::FunctionRef<absl::Status(WriteBytes)> produce);

}  // namespace kjudge
