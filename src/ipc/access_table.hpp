#pragma once

#include <atomic>
#include <span>

#include "base/hash.hpp"
#include "base/random.hpp"
#include "platform/memory_mapping.hpp"

namespace ttlstore::ipc {

// The access metadata of recently read keys, in a file that all participants map. Reads are not
// logged, so this is how one process's reads keep another from evicting a key. It is a lossy
// set-associative table in hash order. Thread-safe.
class AccessTable {
 public:
  // It records nothing while `is_writable` is false.
  AccessTable(MemoryMapping mapping, const std::atomic<bool>& is_writable)
      : mapping_(std::move(mapping)), is_writable_(is_writable) {}

  // Returns `fallback` if the table lacks the key.
  [[nodiscard]] std::uint32_t find_metadata(std::uint32_t partition, Hash hash,
                                            std::uint32_t fallback) const {
    for (const Entry& entry : get_set(partition, hash)) {
      const std::uint64_t bits = entry.load(std::memory_order_relaxed);
      if (bits >> 32 == hash && bits != 0) return static_cast<std::uint32_t>(bits);
    }
    return fallback;
  }

  // Unless `may_add`, only updates a key that is present.
  void store_metadata(std::uint32_t partition, Hash hash, std::uint32_t metadata, bool may_add) {
    if (!is_writable_.load(std::memory_order_relaxed)) return;
    const std::span set = get_set(partition, hash);
    const std::uint64_t updated = std::uint64_t{hash} << 32 | metadata;
    Entry* victim = &set[mix64(updated) % set.size()];
    for (Entry& entry : set) {
      const std::uint64_t bits = entry.load(std::memory_order_relaxed);
      if (bits >> 32 == hash) return entry.store(updated, std::memory_order_relaxed);
      if (bits == 0) victim = &entry;
    }
    if (may_add) victim->store(updated, std::memory_order_relaxed);
  }

 private:
  using Entry = std::atomic<std::uint64_t>;
  static constexpr std::size_t kSetSize = 8;

  [[nodiscard]] std::span<Entry, kSetSize> get_set(std::uint32_t partition, Hash hash) const {
    const std::uint64_t set_count = mapping_.size() / sizeof(Entry) / kSetSize;
    const std::uint64_t index = (std::uint64_t{partition} << 32 | hash) * set_count >> 36;
    return std::span<Entry, kSetSize>(reinterpret_cast<Entry*>(mapping_.data()) + index * kSetSize,
                                      kSetSize);
  }

  MemoryMapping mapping_;
  const std::atomic<bool>& is_writable_;
};

}  // namespace ttlstore::ipc
