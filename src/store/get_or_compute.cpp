#include <ttlstore/store.hpp>

#include "base/blocking.hpp"
#include "engine/engine.hpp"
#include "transaction/key_handle.hpp"
#include "transaction/key_operations.hpp"

namespace ttlstore {
namespace {

using store::ExclusiveKeyHandle;
using store::OperationContext;
using store::OperationType;
using Value = std::optional<std::string>;

constexpr std::string_view kCommand = "get_or_compute";

// One call of get_or_compute.
class Computation {
 public:
  Computation(store::Engine& engine, std::string_view key, Expiry expiry,
              const ComputeOptions& options)
      : engine_(engine),
        key_(engine.partitions.hasher(key)),
        partition_(engine.partitions[key_.partition]),
        expiry_(expiry),
        options_(options),
        attribute_bytes_(Attributes::encode(options)) {}

  Value run(const Loader& loader) {
    // Starts this thread's loader only after on_removal has run, which may load the same key.
    std::optional<Value> cached = look_up(false);
    if (!cached) cached = look_up(true);
    if (!load_) return std::move(cached).value();
    if (is_leader_) return lead_load(loader);
    if (load_->thread == std::this_thread::get_id()) {
      throw Error(Errc::invalid_argument, "a loader asked get_or_compute for its own key");
    }
    notify_blocking();
    return load_->result.get();
  }

  [[nodiscard]] bool has_loader_failed() const { return load_ && load_->has_loader_failed; }

 private:
  [[nodiscard]] bool has_erased_tag(const store::InFlightLoad& load) const {
    return !load.tags.empty() && engine_.loads.count_tag_erases(load.tags) != load.tag_erase_count;
  }

  // For a key that is not present, under its partition's lock.
  [[nodiscard]] Value read_for_revalidation(OperationContext& context) {
    if (!options_.stale_while_revalidate) return std::nullopt;
    const store::LookupResult found = partition_.find_key(key_);
    Value value;
    if (found.stored && !context.has_passed(found.get_removal_time()))
      store::read_found_value(engine_, key_, found, value.emplace());
    return value;
  }

  // Returns nullopt if it must be called again. Sets `load_` unless it returns the result.
  std::optional<Value> look_up(bool may_start) {
    return engine_.runner.run(
        {OperationType::read, kCommand, key_.bytes},
        [&](OperationContext& context) -> std::optional<Value> {
          if (store::SharedKeyHandle hot(engine_, context, key_); hot && hot.get_state().stored)
            return fetch_value(hot);
          ExclusiveKeyHandle handle(engine_, context, key_);
          store::SingleFlight& loads = partition_.get_single_flight();
          if (!handle.get_state().stored && !context.removals.empty() && !may_start)
            return std::nullopt;
          if (Value value = fetch_value(handle)) return value;
          loads.check_erase_count(engine_.loads.get_erase_count(key_.partition));
          if (loads.is_cached_miss(key_.bytes, context.get_time())) return Value();
          if (const auto running = loads.find_load(key_.bytes);
              running && !has_erased_tag(*running)) {
            Value stale = read_for_revalidation(context);
            if (stale) return stale;
            running->add_waiter();
            load_ = running;
            return Value();
          }
          engine_.runner.require_writable();
          for (const Expiry each : {expiry_, options_.absent_expiry})
            resolve_deadline(each, handle);  // Throws on overflow.
          load_ = loads.start_load(key_.bytes, options_.tags,
                                   engine_.loads.count_tag_erases(options_.tags));
          is_leader_ = true;
          // If try_lock() succeeds, no other process has written since the lookup.
          if (const auto held = engine_.coordinator.write_lock.try_lock())
            is_claimed_ = engine_.loads.try_claim(key_, claim_);
          return Value();
        });
  }

  // Returns nullopt once no other process is loading the key, and `claim_` is made. Otherwise
  // returns what that process has loaded, or the stale value.
  std::optional<Value> claim_load() {
    while (!is_claimed_) {
      Value value = engine_.runner.run({OperationType::read}, [&](OperationContext& context) {
        engine_.write_lock.lock_processes(context);
        ExclusiveKeyHandle handle(engine_, context, key_);
        Value stored;
        if (handle.get_state().stored) handle.read_value(stored.emplace());
        is_claimed_ = !stored && engine_.loads.try_claim(key_, claim_);
        // A thread that waits for this load has not asked for a stale value.
        if (stored || is_claimed_ || load_->promise) return stored;
        stored = read_for_revalidation(context);
        if (stored) unlist_load();
        return stored;
      });
      if (!is_claimed_ && (value || engine_.loads.wait_for_load(key_))) return value;
    }
    return std::nullopt;
  }

  // Needs the partition's lock.
  void unlist_load() {
    store::SingleFlight& loads = partition_.get_single_flight();
    if (loads.find_load(key_.bytes) == load_) loads.invalidate_key(key_.bytes);
  }

  void cancel_load() {
    const store::Partition::Lock lock = partition_.lock();
    unlist_load();
  }

  // Needs the partition's lock.
  [[nodiscard]] bool is_superseded() const {
    return partition_.get_single_flight().find_load(key_.bytes) != load_ ||
           engine_.loads.is_superseded(key_, claim_) || has_erased_tag(*load_);
  }

  // Stores what the loader found, unless a set or an erase has superseded it.
  void store_result(const Value& value) {
    if (value) store::check_value(*value);
    // A large value is written before its key is locked, and would stay in its file until a purge.
    const auto is_unneeded = [&](OperationContext& context) {
      const ExclusiveKeyHandle handle(engine_, context, key_);
      return is_superseded();
    };
    if (value && value->size() >= blob::kMinValueBytes &&
        engine_.runner.run({OperationType::read}, is_unneeded))
      return cancel_load();
    const Attributes attributes(attribute_bytes_);
    engine_.runner.run(
        {OperationType::write, kCommand, key_.bytes}, [&](OperationContext& context) {
          const KeyProperties staged = store::resolve_zero_ttl(
              {resolve_deadline(expiry_, kNever, context), attributes}, context);
          const auto blob =
              value ? engine_.write_path->stage_value(context, key_.bytes, *value, staged)
                    : std::nullopt;
          ExclusiveKeyHandle handle(engine_, context, key_);
          if (blob) handle.set_staged_blob(*blob);
          store::SingleFlight& loads = partition_.get_single_flight();
          if (is_superseded()) {
            if (blob) engine_.write_path->committer.request_purge();
            return unlist_load();
          }
          if (value)
            return put_value(handle, *value, {resolve_deadline(expiry_, handle), attributes});

          const UnixMillis miss_deadline = resolve_deadline(options_.absent_expiry, handle);
          if (handle.get_state().hidden.attribute_bytes != 0) handle.commit_change(Op::del);
          claim_.record_absence();
          loads.check_erase_count(engine_.loads.get_erase_count(key_.partition));
          if (loads.find_load(key_.bytes) == load_)
            loads.cache_miss(key_.bytes, miss_deadline, partition_.get_budget().miss_cache_bytes);
        });
  }

  Value lead_load(const Loader& loader) {
    Value value;
    try {
      if (std::optional<Value> loaded = claim_load()) {
        value = std::move(*loaded);
        cancel_load();
      } else {
        load_->has_loader_failed = true;
        value = loader();
        load_->has_loader_failed = false;
        store_result(value);
      }
    } catch (...) {
      cancel_load();
      if (load_->promise) load_->promise->set_exception(std::current_exception());
      throw;
    }
    // The load is no longer listed, so no other caller can still join it.
    try {
      if (load_->promise) load_->promise->set_value(value);
    } catch (const std::bad_alloc&) {
      load_->promise->set_exception(std::make_exception_ptr(make_out_of_memory_error()));
    }
    return value;
  }

  store::Engine& engine_;
  const HashedKey key_;
  store::Partition& partition_;
  const Expiry expiry_;
  const ComputeOptions& options_;
  const std::string attribute_bytes_;
  std::shared_ptr<store::InFlightLoad> load_;
  bool is_leader_ = false;
  ipc::LoadTable::Claim claim_;
  bool is_claimed_ = false;
};

}  // namespace

Value Store::get_or_compute(std::string_view key, const Loader& loader, Expiry expiry,
                            Expiry absent_expiry) {
  return get_or_compute(key, loader, expiry, ComputeOptions{.absent_expiry = absent_expiry});
}

Value Store::get_or_compute(std::string_view key, const Loader& loader, Expiry expiry,
                            const ComputeOptions& options) {
  store::check_key(key);
  Computation computation(engine(), key, expiry, options);
  try {
    return computation.run(loader);
  } catch (...) {
    if (!options.stale_if_error || !computation.has_loader_failed()) throw;
    std::optional<Item> stale = get_stale(key);
    if (!stale) throw;
    return std::move(stale->value);
  }
}

}  // namespace ttlstore
