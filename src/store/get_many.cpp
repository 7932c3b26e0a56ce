#include <ttlstore/store.hpp>

#include "engine/engine.hpp"
#include "transaction/argument_validation.hpp"
#include "transaction/key_handle.hpp"

namespace ttlstore {

using store::OperationContext;
using store::OperationType;

std::vector<std::optional<std::string>> Store::get_many(std::span<const std::string_view> keys) {
  store::Partitions& partitions = engine().partitions;
  return engine().runner.run({OperationType::read, "get_many"}, [&](OperationContext& context) {
    std::vector<HashedKey> hashed;
    hashed.reserve(keys.size());
    store::PartitionSet involved;
    for (const std::string_view key : keys) {
      store::check_key(key);
      involved.set(hashed.emplace_back(partitions.hasher(key)).partition);
    }
    std::vector<std::optional<std::string>> values(keys.size());
    std::size_t counted_keys = 0;
    const auto try_read_values = [&] {
      const store::Partitions::Locks locks = engine().write_lock.lock_partitions(context, involved);
      for (std::size_t index = 0; index < hashed.size(); ++index) {
        if (index % kPrefetchBatchSize == 0) {
          partitions.prefetch_keys(
              std::span(hashed).subspan(index, std::min(kPrefetchBatchSize, keys.size() - index)));
        }
        const store::LookupResult found = store::find_live(engine(), context, hashed[index]);
        if (context.expiry_check == store::ExpiryCheck::needed) return false;
        if (index == counted_keys) {
          engine().read_counters.count_read(found.stored, found.is_in_memory());
          ++counted_keys;
        }
        if (found.stored)
          store::read_found_value(engine(), hashed[index], found, values[index].emplace());
      }
      return true;
    };
    while (!try_read_values()) {
      std::ranges::fill(values, std::nullopt);
      store::lock_processes_for_read(engine(), context);
    }
    return values;
  });
}

std::vector<std::optional<std::string>> Store::get_many(std::span<const std::string> keys) {
  return get_many(std::vector<std::string_view>(keys.begin(), keys.end()));
}

std::vector<std::optional<std::string>> Store::get_many(
    std::initializer_list<std::string_view> keys) {
  return get_many(std::span(keys.begin(), keys.size()));
}

}  // namespace ttlstore
