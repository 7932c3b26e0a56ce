// Runs a single-key command with the key handle that it needs, inside a batch or not. It may write
// a value of up to `value_size` bytes, with `attributes`.
#pragma once

#include "transaction/argument_validation.hpp"
#include "transaction/key_operations.hpp"
#include "transaction/transaction.hpp"

namespace ttlstore::store {

// Validates and hashes `key`, and prefetches its slot.
[[nodiscard]] inline HashedKey prepare_key(const Engine& engine, std::string_view key) {
  check_key(key);
  const HashedKey hashed = engine.partitions.hasher(key);
  engine.partitions[hashed.partition].prefetch_slot(hashed.hash);
  return hashed;
}

template <class Command>
auto run_command(Engine& engine, Transaction* transaction, std::string_view key,
                 std::string_view name, OperationType type, const Command& command,
                 std::size_t value_size = 32, Attributes attributes = {},
                 Stale stale = Stale::exclude) {
  const HashedKey hashed = prepare_key(engine, key);
  if (transaction != nullptr) {
    engine.fork_detector.check();
    BatchKeyHandle handle(*transaction, hashed, stale);
    return command(handle);
  }
  return engine.runner.run({type, name, key}, [&](OperationContext& context) {
    if (value_size < blob::kMinValueBytes && engine.write_lock.is_enabled()) {
      context.cost = WriteCredit::estimate_cost(key.size(), value_size);
      context.add_cost(attributes);
    }
    ExclusiveKeyHandle handle(engine, context, hashed, stale);
    return command(handle);
  });
}

// An unconditional set, which writes its value before it locks the key.
inline void set_large_value(Engine& engine, std::string_view key, std::string_view value,
                            Expiry expiry, Attributes attributes, std::string_view name) {
  const HashedKey hashed = prepare_key(engine, key);
  engine.runner.run({OperationType::write, name, key}, [&](OperationContext& context) {
    const KeyProperties properties =
        resolve_zero_ttl({resolve_deadline(expiry, kNever, context), attributes}, context);
    const auto blob = engine.write_path->stage_value(context, key, value, properties);
    ExclusiveKeyHandle handle(engine, context, hashed);
    if (blob) handle.set_staged_blob(*blob);
    put_value(handle, value, properties);
  });
}

// For a command that only reads.
template <class Query>
auto run_query(Engine& engine, Transaction* transaction, std::string_view key,
               std::string_view name, Query query, Stale stale = Stale::exclude) {
  if (transaction != nullptr)
    return run_command(engine, transaction, key, name, OperationType::read, query, 0, {}, stale);
  const HashedKey hashed = prepare_key(engine, key);
  return engine.runner.run({OperationType::read, name, key}, [&](OperationContext& context) {
    if (SharedKeyHandle shared(engine, context, hashed); shared) return query(shared);
    ExclusiveKeyHandle handle(engine, context, hashed, stale);
    return query(handle);
  });
}

}  // namespace ttlstore::store
