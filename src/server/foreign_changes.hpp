#pragma once

#include <map>
#include <string>

#include "engine/engine.hpp"
#include "server/keyspace_notifier.hpp"

namespace ttlstore::server {

// Observes the changes of other processes: sends their expiries and evictions to `notifier`, and
// counts their changes to watched keys. Thread-safe.
class ForeignChanges {
 public:
  ForeignChanges(Store& store, KeyspaceNotifier& notifier) : engine_(store::get_engine(store)) {
    if (!engine_.synchronizer) return;
    engine_.synchronizer->set_change_listener([this, &notifier](const log::Record* change) {
      if (change != nullptr && change->cause != Cause::user)
        notifier.enqueue_removal(log::to_change(*change));
      const ScopedLock lock(mutex_);
      if (change == nullptr) {
        ++reset_count_;
      } else if (const auto found = watched_.find(change->key); found != watched_.end()) {
        ++found->second.change_count;
      }
    });
  }

  ForeignChanges(const ForeignChanges&) = delete;

  ~ForeignChanges() {
    if (engine_.synchronizer) engine_.synchronizer->set_change_listener(nullptr);
  }

  void watch_key(std::string_view key) {
    const ScopedLock lock(mutex_);
    ++watched_[std::string(key)].watcher_count;
  }

  void unwatch_key(std::string_view key) {
    const ScopedLock lock(mutex_);
    const auto found = watched_.find(key);
    if (--found->second.watcher_count == 0) watched_.erase(found);
  }

  // Increases whenever the store replays a change that may affect `key`, which must be watched.
  [[nodiscard]] std::uint64_t get_change_count(std::string_view key) {
    const ScopedLock lock(mutex_);
    return reset_count_ + watched_.find(key)->second.change_count;
  }

 private:
  struct WatchedKey {
    std::uint64_t watcher_count = 0;
    std::uint64_t change_count = 0;
  };

  store::Engine& engine_;
  Mutex mutex_;
  std::map<std::string, WatchedKey, std::less<>> watched_ TTLSTORE_GUARDED_BY(mutex_);
  std::uint64_t reset_count_ TTLSTORE_GUARDED_BY(mutex_) = 0;
};

}  // namespace ttlstore::server
