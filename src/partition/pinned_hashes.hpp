#pragma once

#include <bitset>

#include "base/hash.hpp"

namespace ttlstore::store {

// The keys that a writer has looked up and will change once it has freed space. A Bloom filter, so
// that adding a key cannot fail.
class PinnedHashes {
 public:
  void add(Hash hash) { bits_[hash % kBitCount] = true; }
  [[nodiscard]] bool may_contain(Hash hash) const { return bits_[hash % kBitCount]; }

 private:
  static constexpr std::size_t kBitCount = 4096;

  std::bitset<kBitCount> bits_;
};

}  // namespace ttlstore::store
