#include "codec/unicode.hpp"

#include <utf8.h>

#include <algorithm>
#include <array>
#include <utility>

namespace ttlstore::formats {
namespace {

constexpr std::array<std::pair<char32_t, char32_t>, 6> kControlRanges{{
    {0x0000, 0x001f},  // C0
    {0x007f, 0x009f},  // DEL and C1
    {0x061c, 0x061c},  // Arabic letter mark
    {0x200e, 0x200f},  // Direction marks
    {0x2028, 0x202e},  // Line and paragraph separators, embeddings and overrides
    {0x2066, 0x2069},  // Isolates
}};

}  // namespace

bool is_utf8(std::string_view bytes) {
  unsigned char all_bits = 0;
  for (const char byte : bytes) all_bits |= static_cast<unsigned char>(byte);
  return all_bits < 0x80 || utf8::is_valid(bytes.begin(), bytes.end());
}

bool Character::is_control() const {
  return std::ranges::any_of(kControlRanges, [this](const auto& range) {
    return range.first <= code_point && code_point <= range.second;
  });
}

Character take_character(std::string_view& rest) {
  constexpr std::size_t kMaxCharacterBytes = 4;
  const std::string_view head = rest.substr(0, kMaxCharacterBytes);
  Character character{head.substr(0, 1)};
  if (utf8::find_invalid(head.begin(), head.end()) != head.begin()) {
    auto end = head.begin();
    character.code_point = utf8::unchecked::next(end);
    character.bytes = {head.begin(), end};
  }
  rest.remove_prefix(character.bytes.size());
  return character;
}

}  // namespace ttlstore::formats
