#include "base/glob.hpp"

#include <algorithm>
#include <span>

namespace ttlstore {
namespace {

using ByteSet = std::bitset<256>;

// A segment up to this size is compared at each index of the text, and has no masks.
constexpr std::size_t kMaxUnmaskedSegmentSize = 32;

unsigned char consume_byte(std::string_view& pattern) {
  const char first = pattern.front();
  pattern.remove_prefix(1);
  return first;
}

// Consumes what follows a `[`. As in Redis, the pattern's end closes a class.
ByteSet parse_class(std::string_view& pattern) {
  const bool negated = pattern.starts_with('^');
  if (negated) consume_byte(pattern);
  ByteSet members;
  while (!pattern.empty()) {
    const unsigned char first = consume_byte(pattern);
    if (first == ']') break;
    if (first == '\\' && !pattern.empty()) {
      members.set(consume_byte(pattern));
    } else if (pattern.size() >= 2 && pattern.front() == '-') {
      consume_byte(pattern);
      const unsigned char last = consume_byte(pattern);
      const auto [low, high] = std::minmax(first, last);
      members |= ~ByteSet() >> (255 - (high - low)) << low;
    } else {
      members.set(first);
    }
  }
  return negated ? ~members : members;
}

// Consumes one element other than `*`.
ByteSet parse_element(std::string_view& pattern) {
  const unsigned char first = consume_byte(pattern);
  if (first == '?') return ~ByteSet();
  if (first == '[') return parse_class(pattern);
  return ByteSet().set(first == '\\' && !pattern.empty() ? consume_byte(pattern) : first);
}

std::size_t count_mask_words(std::size_t element_count) { return (element_count + 63) / 64; }

}  // namespace

Glob::Glob(std::string_view pattern, std::size_t max_text_size) {
  elements_.reserve(std::min({pattern.size(), max_text_size + 1, std::size_t{256}}));
  segments_.reserve(3);
  segments_.emplace_back();
  // With more elements than `max_text_size`, matches() rejects every text by its size.
  while (!pattern.empty() && elements_.size() <= max_text_size) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(std::min(pattern.find_first_not_of('*'), pattern.size()));
      segments_.push_back({.first_element = elements_.size()});
    } else {
      elements_.push_back(parse_element(pattern));
      ++segments_.back().size;
    }
  }
  // The first and last segments are anchored, so only the others are searched for.
  for (std::size_t index = 1; index + 1 < segments_.size(); ++index) {
    if (segments_[index].size > kMaxUnmaskedSegmentSize) build_masks(segments_[index]);
  }
}

void Glob::build_masks(Segment& segment) const {
  const std::size_t word_count = count_mask_words(segment.size);
  segment.masks.resize(256 * word_count);
  for (std::size_t index = 0; index < segment.size; ++index) {
    const ByteSet& accepted = elements_[segment.first_element + index];
    for (std::size_t byte = 0; byte < 256; ++byte) {
      if (!accepted[byte]) continue;
      segment.masks[byte * word_count + index / 64] |= std::uint64_t{1} << index % 64;
    }
  }
}

bool Glob::matches_prefix(const Segment& segment, std::string_view text) const {
  for (std::size_t index = 0; index < segment.size; ++index) {
    const auto byte = static_cast<unsigned char>(text[index]);
    if (!elements_[segment.first_element + index][byte]) return false;
  }
  return true;
}

std::size_t Glob::find_end(const Segment& segment, std::string_view text) const {
  if (segment.masks.empty()) {
    for (std::size_t start = 0; start + segment.size <= text.size(); ++start) {
      if (matches_prefix(segment, text.substr(start))) return start + segment.size;
    }
    return std::string_view::npos;
  }
  // Bit i of `state` is set if the first i + 1 elements match the bytes that end at `index`.
  std::vector<std::uint64_t> state(count_mask_words(segment.size));
  for (std::size_t index = 0; index < text.size(); ++index) {
    const std::uint64_t* mask =
        &segment.masks[static_cast<unsigned char>(text[index]) * state.size()];
    std::uint64_t carry = 1;
    for (std::uint64_t& word : state) {
      const std::uint64_t shifted = word << 1 | carry;
      carry = word >> 63;
      word = shifted & *mask++;
    }
    if ((state.back() >> (segment.size - 1) % 64 & 1) != 0) return index + 1;
  }
  return std::string_view::npos;
}

bool Glob::matches(std::string_view text) const {
  if (text.size() < elements_.size() || !matches_prefix(segments_.front(), text)) return false;
  if (segments_.size() == 1) return text.size() == elements_.size();
  const Segment& suffix = segments_.back();
  if (!matches_prefix(suffix, text.substr(text.size() - suffix.size))) return false;
  text.remove_prefix(segments_.front().size);
  text.remove_suffix(suffix.size);
  // The first occurrence of a segment leaves the most text for the following ones.
  for (const Segment& segment : std::span(segments_).subspan(1, segments_.size() - 2)) {
    const std::size_t end = find_end(segment, text);
    if (end == std::string_view::npos) return false;
    text.remove_prefix(end);
  }
  return true;
}

}  // namespace ttlstore
