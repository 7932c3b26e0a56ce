#include <ttlstore/store.hpp>

#include "transaction/transaction.hpp"

namespace ttlstore {

using store::OperationContext;
using store::OperationType;

std::string_view version() { return TTLSTORE_VERSION; }

Store Store::open(const std::filesystem::path& directory, const Options& options) {
  return Store(store::open_engine(directory, options));
}

store::Engine& store::get_engine(Store& store) { return store.engine(); }

Store::Store(std::unique_ptr<store::Engine> engine)
    : Commands(engine.get(), nullptr), owned_(std::move(engine)) {}

Store::Store(store::Engine& borrowed) : Commands(&borrowed, nullptr) {}

Store::Store(Store&& other) noexcept
    : Commands(std::exchange(other.engine_, nullptr), nullptr), owned_(std::move(other.owned_)) {}

Store& Store::operator=(Store&& other) noexcept {
  Store taken(std::move(other));
  std::swap(engine_, taken.engine_);
  std::swap(owned_, taken.owned_);
  return *this;
}

Store::~Store() {
  if (owned_) owned_.reset(owned_.release()->find_for_close());
}

void Store::batch(const std::function<void(Batch&)>& body) {
  store::run_transaction(engine(), OperationType::write,
                         [&](store::Transaction& transaction, OperationContext&) {
                           Batch batch(&engine(), &transaction);
                           body(batch);
                         });
}

std::uint64_t Store::size() {
  return engine().runner.run({OperationType::read, "size"}, [&](OperationContext& context) {
    const store::Partitions::Locks locks = engine().write_lock.lock_partitions(context);
    std::uint64_t key_count = 0;
    for (std::uint32_t index = 0; index < kPartitionCount; ++index)
      key_count += engine().partitions[index].get_stats().keys;
    return key_count;
  });
}

void Store::clear() {
  // The body returns the dropped tables, so that they are unmapped after the locks are released.
  engine().runner.run({OperationType::user_delete, "clear"}, [&](OperationContext& context) {
    store::Partitions::Locks locks = engine().write_lock.lock_partitions(context);
    log::Record change{.op = Op::clear};
    return engine().write_path->commit_batch(context, {&change, 1}, locks);
  });
}

void Store::set_limits(const Limits& limits) { engine().limits.set_limits(limits); }

void Store::compact() {
  remove_expired();
  engine().collection_cycle.compact();
  // The checkpointer cannot always wait for the write lock, which starting a segment needs.
  if (engine().coordinator.participant->has_others()) {
    engine().runner.run({OperationType::internal_delete},
                        [&](OperationContext&) { engine().write_path->wal.start_small_segment(); });
  }
  engine().runner.run({OperationType::maintenance, "compact"},
                      [&](OperationContext&) { engine().write_path->checkpointer.compact(); });
}

void Store::sync() { sync_store(engine()); }

void Store::checkpoint() {
  engine().runner.run({OperationType::maintenance, "checkpoint"}, [&](OperationContext&) {
    engine().write_path->checkpointer.checkpoint_all();
  });
}

std::uint64_t Store::remove_expired() { return engine().expire_cycle.remove_all_due(); }

bool Store::promote() { return engine().role.promote(); }

Stats Store::stats() {
  return engine().runner.run({OperationType::read},
                             [&](OperationContext&) { return collect_stats(engine()); });
}

[[gnu::cold]] std::vector<ProcessInfo> Store::list_processes() {
  return engine().runner.run({OperationType::read}, [&](OperationContext&) {
    std::vector<ProcessIdentity> identities =
        ipc::read_control_summary(engine().directory).processes;
    if (identities.empty() && engine().write_path) identities.push_back(get_process_identity());
    std::vector<ProcessInfo> processes;
    processes.reserve(identities.size());
    for (const ProcessIdentity& identity : identities)
      processes.push_back({identity.process_id, identity.host_name.data()});
    return processes;
  });
}

// Reads no key, so it does not replay other processes' changes.
std::vector<SlowCall> Store::slowlog() {
  store::Engine& store_engine = engine();
  store_engine.runner.check_caller();
  store_engine.partitions.error_handler.check_open();
  try {
    return store_engine.runner.get_slow_log().get_entries();
  } catch (const std::bad_alloc&) {
    throw make_out_of_memory_error();
  }
}

void Store::close() {
  if (store::Engine* own = engine_ != nullptr ? engine_->find_for_close() : nullptr) own->close();
}

}  // namespace ttlstore
