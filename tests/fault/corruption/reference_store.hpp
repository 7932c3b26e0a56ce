#pragma once

#include <set>
#include <vector>

#include "support/deterministic.hpp"

namespace ttlstore::test {

// The files of a store that uses every format feature, and a record of the changes written to it:
// several tables for each partition, dictionaries, large values, tombstones, metadata deltas,
// batches, and a log of several segments, some of which precede the replay start.
class ReferenceStore {
 public:
  enum class Shutdown : std::uint8_t { closed, killed };

  static constexpr std::size_t kMaxBatchSize = 3;

  // Each instance has a different directory id, but the same file names and sizes.
  explicit ReferenceStore(Shutdown shutdown);

  // Returns the contents after the change with this sequence number.
  [[nodiscard]] Contents get_contents_at(std::uint64_t sequence) const;

  [[nodiscard]] bool was_written(const std::string& key, const std::string& value) const;

  // Returns the keys modified by the changes after `sequence`.
  [[nodiscard]] std::set<std::string> get_keys_changed_after(std::uint64_t sequence) const;

  std::vector<std::string> keys = make_keys_in_partitions(360, 2);  // Some were never written.
  Files files;
  std::vector<Files> earlier_files;
  std::map<std::string, std::uint32_t> table_partitions;

  std::uint64_t checkpoint_sequence = 0;
  std::uint64_t synced_sequence = 0;
  std::uint64_t last_sequence = 0;

 private:
  struct LoggedChange {
    std::string key;
    std::optional<Item> item;
  };

  void set_key(Commands& target, const std::string& key, const std::string& value);
  void apply_random_changes(Store& store, int count, std::size_t value_size);

  TestRandom random_{1};
  std::vector<LoggedChange> changes_;
};

}  // namespace ttlstore::test
