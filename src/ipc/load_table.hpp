#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "ipc/coordinator.hpp"

namespace ttlstore::ipc {

// Lists the loaders of get_or_compute that are running, so that each key has one in all processes.
// Thread-safe.
class LoadTable {
 public:
  // An entry of the table. It ends its load when it is destroyed.
  class Claim {
   public:
    Claim() = default;
    Claim(const Claim&) = delete;
    ~Claim();

    // Makes the waiters return no value instead of running their own loaders.
    void record_absence();

   private:
    friend class LoadTable;

    ForkDetector fork_;
    LoadEntry* entry_ = nullptr;  // Null if the table was full.
    std::uint32_t erase_count_ = 0;
  };

  explicit LoadTable(Coordinator& coordinator) : coordinator_(coordinator) {}

  // try_claim(), is_superseded(), record_erase() and record_erases() need the write lock.

  // Returns false if another participant has the key. Needs the lock of its partition.
  [[nodiscard]] bool try_claim(const HashedKey& key, Claim& claim);
  // Whether another participant has erased the key without a log record since the claim.
  [[nodiscard]] bool is_superseded(const HashedKey& key, const Claim& claim) const;
  // For an erase of an absent key. Needs the lock of its partition.
  void record_erase(const HashedKey& key);
  // For an erase of unknown keys. Needs the lock of `partition`.
  void record_erases(std::uint32_t partition);

  // Returns how many such erases other participants have made. Needs the lock of `partition`.
  [[nodiscard]] std::uint32_t get_erase_count(std::uint32_t partition) const {
    return coordinator_.control.erase_counts[partition] - own_erase_counts_[partition];
  }

  // For an erase_by_tag(), before it looks for keys. Needs the write lock.
  void record_tag_erase(std::string_view tag) { ++get_tag_counter(tag); }
  // Returns a number that changes whenever any participant erases by one of `tags`.
  [[nodiscard]] std::uint64_t count_tag_erases(std::span<const std::string> tags) const;

  // Waits until no other participant is loading `key`. Returns true if a load found no value.
  [[nodiscard]] bool wait_for_load(const HashedKey& key);

 private:
  [[nodiscard]] std::span<LoadEntry> get_entries(std::uint64_t key_hash) const;
  [[nodiscard]] bool is_foreign(const LoadEntry& entry) const;
  [[nodiscard]] std::atomic<std::uint32_t>& get_tag_counter(std::string_view tag) const;

  Coordinator& coordinator_;
  std::atomic<std::uint64_t> timed_out_state_ = 0;  // The id and heartbeat of a stopped owner.
  std::array<std::uint32_t, kPartitionCount> own_erase_counts_{};
};

}  // namespace ttlstore::ipc
