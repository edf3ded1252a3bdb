#include "kernels/base/utf8.h"

#include <algorithm>
#include <array>
#include <locale>
#include <utility>

#include "absl/strings/ascii.h"

namespace kjudge {
namespace {

const auto& Utf8Decoder() {
  return std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
}

bool ContinuesCharacter(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; }

// Controls, line breaks and marks of direction, surrogates, and the byte-order mark. The Python
// client has the same list.
constexpr std::array<std::pair<char32_t, char32_t>, 5> kUnprintable = {
    {{0x80, 0x9F}, {0x2028, 0x202E}, {0x2066, 0x2069}, {0xD800, 0xDFFF}, {0xFEFF, 0xFEFF}}};

}  // namespace

size_t Utf8Bytes(absl::string_view text) {
  constexpr size_t kStep = 1 << 20;  // The library counts in an int.
  const auto* bytes = reinterpret_cast<const char8_t*>(text.data());
  std::mbstate_t state{};
  size_t valid = 0;
  while (const int more = Utf8Decoder().length(state, bytes + valid, bytes + text.size(), kStep))
    valid += more;
  return valid;
}

size_t PrintableCharacterBytes(absl::string_view text) {
  if (text.empty()) return 0;
  if (!IsBeyondAscii(text[0])) return absl::ascii_isprint(text[0]) ? 1 : 0;
  const auto* bytes = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* next = bytes;
  std::mbstate_t state{};
  char32_t character = 0;
  char32_t* written = nullptr;
  Utf8Decoder().in(state, bytes, bytes + text.size(), next, &character, &character + 1, written);
  const bool unprintable = std::ranges::any_of(kUnprintable, [character](const auto& range) {
    return character >= range.first && character <= range.second;
  });
  return unprintable ? 0 : next - bytes;
}

bool IsPrintable(absl::string_view text) {
  while (const size_t bytes = PrintableCharacterBytes(text)) text.remove_prefix(bytes);
  return text.empty();
}

size_t CharacterCount(absl::string_view text) {
  return text.size() - std::ranges::count_if(text, ContinuesCharacter);
}

absl::string_view FirstBytes(absl::string_view text, size_t most) {
  while (most > 0 && most < text.size() && ContinuesCharacter(text[most])) --most;
  return text.substr(0, most);
}

absl::string_view LastBytes(absl::string_view text, size_t most) {
  text.remove_prefix(text.size() - std::min(text.size(), most));
  while (!text.empty() && ContinuesCharacter(text[0])) text.remove_prefix(1);
  return text;
}

}  // namespace kjudge
