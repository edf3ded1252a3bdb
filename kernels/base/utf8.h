#pragma once

#include <cstddef>

#include "absl/strings/string_view.h"

namespace kjudge {

// How many of the first bytes are UTF-8.
size_t Utf8Bytes(absl::string_view text);

// Of the first character; or 0 if it is not UTF-8, or could steer a terminal or reorder a line.
size_t PrintableCharacterBytes(absl::string_view text);
bool IsPrintable(absl::string_view text);

// For a byte that is part of a character outside ASCII.
inline bool IsBeyondAscii(char byte) { return static_cast<unsigned char>(byte) >= 0x80; }
size_t CharacterCount(absl::string_view text);

// At most that many bytes, in whole characters.
absl::string_view FirstBytes(absl::string_view text, size_t most);
absl::string_view LastBytes(absl::string_view text, size_t most);

}  // namespace kjudge
