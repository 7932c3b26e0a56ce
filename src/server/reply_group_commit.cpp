#include "server/reply_group_commit.hpp"

#include <cassert>
#include <utility>

#include "server/server_context.hpp"

namespace ttlstore::server {

ReplyGroupCommit::ReplyGroupCommit(ServerContext& context)
    : is_enabled(context.settings.store.sync == Sync::always), context_(context) {
  worker_.start("ttl-commit", [this] {
    std::string failure;
    try {
      context_.store.sync();
    } catch (const std::exception& error) {
      failure = error.what();
    }
    context_.loop.post([this, failure] { complete_sync(failure); });
  });
}

bool ReplyGroupCommit::try_release_reply(std::uint64_t change_count, std::uint64_t client_id) {
  if (!is_enabled || change_count <= durable_change_count_) return true;
  waiter_ids_.insert(client_id);
  if (std::exchange(is_syncing_, true)) return false;
  // Post the start, so that the commands of other ready clients share this sync.
  context_.loop.post([this] {
    syncing_change_count_ = context_.change_count;
    worker_.schedule();
  });
  return false;
}

void ReplyGroupCommit::complete_sync(const std::string& failure) {
  is_syncing_ = false;
  has_failed_ = !failure.empty();
  ++sync_count_;
  if (has_failed_) {
    // Never acknowledge changes that may not be durable. Reads continue; the store rejects writes.
    context_.settings.log(failure);
    for (const auto& session : context_.clients.get_sessions()) {
      if (session->observed_change_count > durable_change_count_) session->disconnect();
    }
    syncing_change_count_ = context_.change_count;
  }
  assert(durable_change_count_ <= syncing_change_count_);
  durable_change_count_ = syncing_change_count_;
  for (const std::uint64_t id : std::exchange(waiter_ids_, {})) context_.clients.wake(id);
}

}  // namespace ttlstore::server
