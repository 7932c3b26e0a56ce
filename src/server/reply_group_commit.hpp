#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "runtime/background_worker.hpp"

namespace ttlstore::server {

struct ServerContext;

// Implements Sync::always: defers each reply until the changes that it depends on are durable.
// Syncs run on a background thread, and each covers all earlier commands.
class ReplyGroupCommit {
 public:
  explicit ReplyGroupCommit(ServerContext& context);

  bool is_enabled = false;

  // Returns whether a reply that depends on the first `change_count` changes may be sent. If not,
  // wakes client `client_id` after the next sync.
  [[nodiscard]] bool try_release_reply(std::uint64_t change_count, std::uint64_t client_id);

  [[nodiscard]] std::uint64_t get_sync_count() const { return sync_count_; }
  [[nodiscard]] bool has_failed() const { return has_failed_; }

 private:
  void complete_sync(const std::string& failure);

  ServerContext& context_;
  std::set<std::uint64_t> waiter_ids_;
  std::uint64_t durable_change_count_ = 0;
  std::uint64_t syncing_change_count_ = 0;
  std::uint64_t sync_count_ = 0;
  bool is_syncing_ = false;
  bool has_failed_ = false;
  BackgroundWorker worker_;
};

}  // namespace ttlstore::server
