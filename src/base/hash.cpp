#include "base/hash.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/coding.hpp"

namespace ttlstore {

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
// A constant, so that a mutated payload reaches its parser while a mutated checksum still fails.
std::uint64_t compute_checksum(std::string_view, std::uint64_t) { return 0x9e3779b97f4a7c15; }
#else
std::uint64_t compute_checksum(std::string_view bytes, std::uint64_t seed) {
#ifdef __x86_64__
  // XXH3 uses no vectors on short inputs.
  if (bytes.size() > 256 && __builtin_cpu_supports("avx2")) {
    return compute_checksum_avx2(bytes.data(), bytes.size(), seed);
  }
#endif
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}
#endif

struct ChecksumStream::State : XXH3_state_t {};

ChecksumStream::ChecksumStream() : state_(std::make_unique<State>()) {
  XXH3_64bits_reset(state_.get());
}

ChecksumStream::~ChecksumStream() = default;

void ChecksumStream::add(std::string_view bytes) {
  XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
}

std::uint64_t ChecksumStream::get_checksum() const { return XXH3_64bits_digest(state_.get()); }

void append_checksum(std::string& bytes, std::uint64_t seed) {
  append_fixed(bytes, compute_checksum(bytes, seed));
}

std::optional<std::string_view> strip_checksum(std::string_view bytes, std::uint64_t seed) {
  if (bytes.size() < kChecksumBytes) return std::nullopt;
  const std::size_t size = bytes.size() - kChecksumBytes;
  if (compute_checksum({bytes.data(), size}, seed) != decode_fixed<std::uint64_t>(&bytes[size]))
    return std::nullopt;
  return bytes.substr(0, size);
}

KeyHasher::KeyHasher(std::uint64_t seed) {
  for (std::size_t index = 0; index < secret_.size(); ++index) {
    secret_[index] = compute_checksum(std::string(1, static_cast<char>(index)), seed);
  }
}

std::uint64_t KeyHasher::compute_hash(std::string_view key) const {
  return XXH3_64bits_withSecret(key.data(), key.size(), secret_.data(), sizeof secret_);
}

}  // namespace ttlstore
