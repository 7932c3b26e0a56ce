#pragma once

#include <atomic>
#include <cstdint>

#include "base/prefetch.hpp"

namespace ttlstore::store {

// Headroom under the quotas, which single writes reserve atomically instead of being admitted under
// the write lock. A reservation is an upper bound, and is never returned.
class alignas(kCacheLineBytes) WriteCredit {
 public:
  struct Amount {
    std::int64_t keys = 0;
    std::int64_t file_bytes = 0;  // Of the log and the tables.
    std::int64_t blob_bytes = 0;
  };

  // A change is logged once, and adds to a table and to the space for rewriting that table. The
  // overhead covers its blob fields and the DEL of an expired value.
  [[nodiscard]] static Amount estimate_cost(std::uint64_t key_size, std::uint64_t value_size,
                                            std::uint64_t blob_bytes = 0) {
    return {1, static_cast<std::int64_t>(5 * key_size + 4 * value_size + 512),
            static_cast<std::int64_t>(blob_bytes + blob_bytes / 2)};
  }

  [[nodiscard]] bool is_available() const { return keys_.load(std::memory_order_relaxed) > 0; }

  [[nodiscard]] bool try_reserve(const Amount& cost) {
    return (keys_ -= cost.keys) >= 0 && (file_bytes_ -= cost.file_bytes) >= 0 &&
           (cost.blob_bytes == 0 || (blob_bytes_ -= cost.blob_bytes) >= 0);
  }

  void set_amount(const Amount& amount) {
    file_bytes_ = amount.file_bytes;
    blob_bytes_ = amount.blob_bytes;
    keys_ = amount.keys;
  }

 private:
  std::atomic<std::int64_t> keys_ = 0;
  std::atomic<std::int64_t> file_bytes_ = 0;
  std::atomic<std::int64_t> blob_bytes_ = 0;
};

}  // namespace ttlstore::store
