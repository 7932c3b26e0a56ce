#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>

#include <ttlstore/load.hpp>

#include "snapshot/external_sorter.hpp"
#include "snapshot/overflow_store.hpp"

namespace ttlstore::snapshot {

// Buffers the entries of a load or a full resync in temporary files bounded by the target's quotas.
//
// Entries start in an ExternalSorter, which is faster but stores them all uncompressed. They move
// to an OverflowStore before the sorter and the tables built from it could exceed max_disk.
class BoundedSorter {
 public:
  // The callbacks run on the thread that calls add().
  struct Target {
    Directory& temp_directory;  // Must outlive the BoundedSorter.
    std::uint64_t hash_seed;
    std::uint64_t max_memory;
    std::function<store::PersistentLimits()> get_limits;  // The limits after the commit.
    Role role = Role::primary;

    // The remaining fields apply only to a load.
    std::function<Store*()> open_store{};  // For reading. Null if the load will create it.
    const Clock* clock = nullptr;          // Used if the load will create it.
    LoadMode mode = LoadMode::replace;
    bool dry_run = false;
  };

  explicit BoundedSorter(Target target)
      : target_(std::move(target)),
        sorter_(std::in_place, target_.temp_directory, target_.hash_seed) {}

  // For a full resync of `replica`.
  explicit BoundedSorter(store::Engine& replica);

  // Declares that the entries come from a store with the same max_disk. They then get a replica's
  // higher limit, because stores estimate the compressed size differently.
  void set_restoring() { is_restoring_ = true; }
  [[nodiscard]] bool is_restoring() const { return is_restoring_; }

  void add(std::string_view key, std::string_view value, const KeyProperties& properties);
  void add_stream(std::string_view key, ValueStream& value, const KeyProperties& properties);

  // Call after the last add(). Throws if an entry could not be written.
  void finish() {
    if (sorter_) sorter_->finish();
  }

  // Moves the entries to an OverflowStore. `store` is as for Target::open_store.
  void start_overflow(Store* store);
  [[nodiscard]] bool has_overflowed() const { return !sorter_; }

  // Returns the trusted time of `store`, or the time of Target::clock if `store` is null.
  [[nodiscard]] UnixMillis read_target_time(Store* store) const;

  // Whether an entry did not fit in the OverflowStore. All entries are then discarded.
  [[nodiscard]] bool exceeds_quota() const { return exceeds_quota_; }

  // These statistics include entries that were replaced or discarded.
  [[nodiscard]] std::uint64_t get_entry_count() const { return entry_count_; }
  [[nodiscard]] std::uint64_t get_estimated_bytes() const { return estimated_bytes_; }
  [[nodiscard]] std::uint64_t get_max_value_size() const { return max_value_size_; }

  // Call the remaining functions only after the last add().

  // Adds the counts of the entries that the OverflowStore evicted or never received.
  void add_discarded_counts(LoadResult& result);

  // For LoadMode::merge: the target's keys whose new entries were evicted. Their old values are
  // outdated, so the commit has to erase them.
  void for_each_superseded_key(const std::function<void(std::string_view)>& visitor) {
    if (!target_keys_ || target_.mode != LoadMode::merge) return;
    target_keys_->inspect([&](const KeyInfo& info) { visitor(info.key); });
  }

  // Visits the latest entry of each key. After an overflow, a record's bytes are valid only until
  // `visitor` returns. `stream_visitor` gets the values above kMaxUnsplitValueBytes.
  void for_each(const RecordVisitor& visitor, const StreamVisitor& stream_visitor,
                const Progress& on_progress) {
    if (sorter_) return sorter_->for_each(visitor, stream_visitor, on_progress);
    overflow_.value().for_each(visitor, stream_visitor, on_progress);
  }

  // False for a merge that overflowed while the target had keys.
  [[nodiscard]] bool can_build() const { return can_build_; }

  // After an overflow, frees the entries as it writes them, unless the load is a merge in which a
  // concurrent writer can still force a fallback to for_each().
  [[nodiscard]] BuildResult build(store::Engine& target, const store::PersistentLimits& limits,
                                  Role role, const Progress& on_progress);

 private:
  // `header_size` is that of the key and its attributes.
  void count_entry(std::uint64_t header_size, std::uint64_t value_size);
  // `value` is a std::string_view or a ValueStream.
  void add_to_overflow(std::string_view key, auto& value, const KeyProperties& properties);
  void record_target_key(std::string_view key);

  const Target target_;
  bool is_restoring_ = false;
  std::uint64_t entry_count_ = 0;
  std::uint64_t estimated_bytes_ = 0;
  std::uint64_t max_value_size_ = 0;
  std::uint64_t next_check_bytes_ = 0;
  std::optional<ExternalSorter> sorter_;

  // The remaining members are used only after an overflow.
  std::optional<OverflowStore> overflow_;
  Store* store_ = nullptr;
  bool can_build_ = true;
  bool exceeds_quota_ = false;
  std::uint64_t expired_count_ = 0;
  std::uint64_t evicted_count_ = 0;

  // Keys of the target whose latest entry is not in `overflow_`: evicted under LoadMode::merge, or
  // skipped under LoadMode::keep_existing. The target's quotas bound this subset of its keys.
  std::optional<Store> target_keys_;
};

}  // namespace ttlstore::snapshot
