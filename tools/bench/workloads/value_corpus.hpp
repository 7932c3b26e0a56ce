#pragma once

#include <cstdint>
#include <string_view>

#include "harness/shared_array.hpp"

namespace ttlstore::bench {

enum class Content { random, json, html };

// Values are slices of this text, so generating one takes constant time. `offset_count` is the
// number of start offsets: a power of two, much larger than a compression dictionary.
class ValueCorpus {
 public:
  ValueCorpus(Content content, std::size_t max_slice_size, std::uint64_t seed,
              std::size_t offset_count = 16 << 20);

  // `hash` selects the offset. `size` must be from 1 to `max_slice_size`.
  [[nodiscard]] std::string_view get_slice(std::uint64_t hash, std::size_t size) const {
    const char* start = &text_[hash & offset_mask_];
    __builtin_prefetch(start);
    __builtin_prefetch(start + size - 1);
    return {start, size};
  }

 private:
  std::size_t offset_mask_;
  SharedArray<char> text_;
};

}  // namespace ttlstore::bench
