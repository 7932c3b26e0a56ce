#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ttlstore/error.hpp>
#include <ttlstore/store.hpp>

#include "snapshot/ingest_builder.hpp"

namespace ttlstore::snapshot {

// Holds entries in a scratch store with the target's quotas, so that they are deduplicated,
// compressed and evicted as they arrive. No entry expires in it.
class OverflowStore {
 public:
  struct Settings {
    std::uint64_t hash_seed;
    std::uint64_t max_memory;
    store::PersistentLimits limits;

    // Evicts only once it has reached the limit of a replica, which is higher than a primary's.
    bool defers_eviction;
  };

  OverflowStore(const Directory& temp_directory, const Settings& settings);
  OverflowStore(const OverflowStore&) = delete;

  // Returns false if the entry exceeds the quotas.
  [[nodiscard]] bool try_set(std::string_view key, std::string_view value,
                             const KeyProperties& properties);
  [[nodiscard]] bool try_set(std::string_view key, ValueStream& value,
                             const KeyProperties& properties);
  void erase(std::string_view key);

  // Returns the keys evicted since the previous call.
  [[nodiscard]] std::vector<std::string> take_evicted_keys() {
    return std::exchange(evicted_keys_, {});
  }

  // A record's bytes are valid until `visitor` returns.
  void for_each(const RecordVisitor& visitor, const StreamVisitor& stream_visitor,
                const Progress& on_progress);

  // The result outlives this object. Once this object is destroyed, reading a partition of the
  // result frees that partition's files.
  [[nodiscard]] IngestInput make_ingest_input();

 private:
  void write_change(Op op, std::string_view key, std::string_view value,
                    const KeyProperties& properties,
                    const std::optional<blob::PendingBlob>& blob = {});
  [[nodiscard]] bool try_write(std::string_view key, std::string_view value,
                               const KeyProperties& properties,
                               const std::optional<blob::PendingBlob>& blob);
  // Returns false unless eviction was deferred until this call.
  [[nodiscard]] bool try_start_eviction();

  std::vector<std::string> evicted_keys_;
  bool has_deferred_eviction_;
  Store store_;
};

}  // namespace ttlstore::snapshot
