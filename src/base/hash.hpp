#pragma once

#include <algorithm>
#include <array>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ttlstore {

// XXH3, 64 bits.
[[nodiscard]] std::uint64_t compute_checksum(std::string_view bytes, std::uint64_t seed = 0);

// Equals compute_checksum(), and is twice as fast on long inputs. Requires x86-64 with AVX2.
[[nodiscard]] std::uint64_t compute_checksum_avx2(const char* bytes, std::size_t size,
                                                  std::uint64_t seed);

inline constexpr std::size_t kChecksumBytes = 8;

// Computes compute_checksum() of a sequence of pieces.
class ChecksumStream {
 public:
  ChecksumStream();
  ~ChecksumStream();

  void add(std::string_view bytes);
  [[nodiscard]] std::uint64_t get_checksum() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Appends the checksum of `bytes` to `bytes`.
void append_checksum(std::string& bytes, std::uint64_t seed = 0);

// Returns `bytes` without the trailing checksum, or nullopt if that does not match.
[[nodiscard]] std::optional<std::string_view> strip_checksum(std::string_view bytes,
                                                             std::uint64_t seed = 0);

inline constexpr std::size_t kPartitionCount = 16;

// Orders the keys of a partition, in both tiers. Hashes can collide, so a lookup also compares
// keys.
using Hash = std::uint32_t;

struct HashRange {
  Hash first = 0;
  Hash last = UINT32_MAX;
};

// The range from `first` that holds about `requested_count` of a partition's `key_count` keys.
inline HashRange make_range_from(Hash first, std::uint64_t requested_count,
                                 std::uint64_t key_count) {
  if (requested_count >= key_count) return {first, UINT32_MAX};
  const double width =
      0x1p32 * static_cast<double>(requested_count) / static_cast<double>(key_count);
  return {first, static_cast<Hash>(std::min(first + width, double{UINT32_MAX}))};
}

// A range of that size, selected by `random`. Keys with adjacent hashes are an unbiased sample, and
// the cheapest to read in both tiers.
inline HashRange pick_sample_range(std::uint64_t random, std::uint64_t requested_count,
                                   std::uint64_t key_count) {
  assert(requested_count > 0);
  // Ranges are aligned, so that the lowest and highest hashes are as likely as the others.
  const std::uint64_t range_count = std::max<std::uint64_t>(key_count / requested_count, 1);
  const std::uint64_t index = (random >> 32) * range_count >> 32;
  return {static_cast<Hash>((index << 32) / range_count),
          static_cast<Hash>(((index + 1) << 32) / range_count - 1)};
}

struct HashedKey {
  std::string_view bytes;
  std::uint32_t partition = 0;
  Hash hash = 0;
};

class KeyHasher {
 public:
  explicit KeyHasher(std::uint64_t seed);

  [[nodiscard]] HashedKey operator()(std::string_view key) const {
    const std::uint64_t bits = compute_hash(key);
    return {key, static_cast<std::uint32_t>(bits >> 60), static_cast<Hash>(bits >> 28)};
  }

 private:
  [[nodiscard]] std::uint64_t compute_hash(std::string_view key) const;

  // A full secret, because some known keys collide under many of XXH3's 64-bit seeds.
  std::array<std::uint64_t, 24> secret_{};
};

}  // namespace ttlstore
