#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include <ttlstore/store.hpp>

#include "base/coding.hpp"
#include "base/hash.hpp"
#include "platform/directory.hpp"
#include "snapshot/scratch_store.hpp"

namespace ttlstore::redis_replication {

// A key that is not replicated, but can still affect the result of a string command.
enum class SkippedKeyType : std::uint8_t {
  expiring = 1,     // Has a deadline, which SET KEEPTTL would keep.
  hyperloglog = 2,  // A HyperLogLog, whose bytes APPEND or BITOP would read.
};

// A superset of the skipped keys. A false positive causes a full resync, never a wrong value. Only
// get_types() is persisted: after a restart, every name matches those types.
class SkippedKeySet {
 public:
  // Stores digests in anonymous files in `directory`. Every name matches `wildcard_types`.
  SkippedKeySet(const Directory& directory, std::uint8_t wildcard_types)
      : directory_(directory), types_(wildcard_types), wildcard_types_(wildcard_types) {}

  void add(SkippedKeyType type, std::string_view name) {
    types_ |= std::to_underlying(type);
    if ((wildcard_types_ & std::to_underlying(type)) != 0) return;
    if (!digests_) digests_ = snapshot::open_scratch_store(directory_, {.max_memory = 4_MiB});
    if (!digests_->set(compute_digest(type, name), "", never, {.when = When::absent})) return;
    if (++count_ <= max_count_) return;
    wildcard_types_ = types_;
    digests_.reset();
    count_ = 0;
  }

  [[nodiscard]] bool may_contain(SkippedKeyType type, std::string_view name) {
    return (wildcard_types_ & std::to_underlying(type)) != 0 ||
           (digests_ && digests_->contains(compute_digest(type, name)));
  }

  [[nodiscard]] std::uint8_t get_types() const { return types_; }

  // Call after loading an RDB. Limits the set to a multiple of its current size.
  void limit_growth() { max_count_ = 4 * count_ + 1'000'000; }

 private:
  static std::string compute_digest(SkippedKeyType type, std::string_view name) {
    std::string digest;
    append_fixed(digest, compute_checksum(name, std::to_underlying(type)));
    return digest;
  }

  const Directory& directory_;
  std::optional<Store> digests_;
  std::uint64_t count_ = 0;
  std::uint64_t max_count_ = unlimited;
  std::uint8_t types_;
  std::uint8_t wildcard_types_;
};

}  // namespace ttlstore::redis_replication
