#include "write/committer.hpp"

#include <algorithm>
#include <cassert>

#include "base/scope_exit.hpp"

namespace ttlstore::store {

// A change that is in the log has taken effect, so its operation succeeds even if memory runs out
// here. That leaves memory stale, and the next operation replays the change.
template <class Apply>
void Committer::apply_logged(Apply apply) noexcept {
  try {
    apply();
  } catch (...) {
    partitions_.error_handler.mark_stale();
  }
}

// Precedes the append, in case this process is killed.
inline void Committer::prepare_append(OperationContext& context, const log::Record& change) {
  expiry_timer_.arm(change.get_removal_time());
  if (change.op == Op::set && change.deadline != kNever) ++context.expiring_set_count;
  if (change.replaces_bytes()) request_purge();
}

log::Address Committer::commit(OperationContext& context, const HashedKey& key, log::Record& change,
                               UnixMillis now) {
  const ScopeExit update([&] {
    if (!context.defers_usage) update_usage(key.partition);
  });
  Partition& partition = partitions_[key.partition];
  partitions_.error_handler.check_not_stale();
  prepare_append(context, change);
  const log::Address end = log_.append({&change, 1}, now);
  assert(change.sequence > partition.get_checkpoint_position().sequence);
  apply_logged([&] { partition.apply_change(change, key); });
  if (change.has_blob_fields()) record_blob_change(change, end);
  checkpointer_.on_write(partition, end, 1);
  return end;
}

Partitions::ObsoleteTables Committer::commit_batch(OperationContext& context,
                                                   std::span<log::Record> batch) {
  const ScopeExit update([&] {
    for (std::uint32_t index = 0; index < kPartitionCount; ++index) update_usage(index);
  });
  partitions_.error_handler.check_not_stale();
  // A CLEAR starts a segment where it can, so that feeds still find it once the values before it
  // are purged.
  const auto clear_count = std::ranges::count(batch, Op::clear, &log::Record::op);
  const bool starts_segment =
      clear_count == 1 && log::starts_with_clear(batch) && log_.try_start_small_segment();
  const log::Address segment = starts_segment ? log_.get_end().segment : 0;
  for (const log::Record& change : batch) prepare_append(context, change);
  context.written_address = context.type == OperationType::apply_records
                                ? log_.append_encoded(batch)
                                : log_.append(batch);
  Partitions::ObsoleteTables dropped;
  apply_logged([&] { dropped = partitions_.apply_batch(batch); });
  const log::Address purge_address = starts_segment ? segment : context.written_address;
  if (clear_count > 0) checkpointer_.schedule_clear_purge(purge_address);
  for (const log::Record& change : batch) {
    if (change.has_blob_fields()) record_blob_change(change, context.written_address);
    if (change.op == Op::clear) blob_files_.record_clear(purge_address);
  }
  for (std::size_t index = 0; index < kPartitionCount; ++index) {
    checkpointer_.on_write(partitions_[index], context.written_address, batch.size());
  }
  return dropped;
}

void Committer::commit_removal(OperationContext& context, const HashedKey& key,
                               const KeyState& state, Cause cause) {
  assert(state.stored && (cause == Cause::evicted || state.deadline != kNever));
  log::Record change{
      .op = Op::del, .cause = cause, .key = key.bytes, .previous = state.to_previous_entry()};
  const std::optional<blob::Reference> previous_blob = find_previous_blob(change, key);
  if (previous_blob) change.previous_blob = blob::ReferenceView(*previous_blob);
  // Allocated before the append, so that the listener receives every DEL.
  std::list<OperationContext::Removal> removal;
  if (has_listener_) removal.push_back({std::string(key.bytes), 0, cause});
  commit(context, key, change);
  if (has_listener_) removal.back().sequence = change.sequence;
  context.removals.splice(context.removals.end(), removal);
  partitions_.error_handler.check_not_stale();  // The caller continues to use the partition.
}

void Committer::commit_relocation(OperationContext& context, const HashedKey& key,
                                  const KeyState& state, const blob::Reference& source,
                                  const blob::Reference& target) {
  log::Record relocation{.op = log::kRelocation,
                         .key = key.bytes,
                         .deadline = state.deadline,
                         .previous = state.to_previous_entry(),
                         .blob = blob::ReferenceView(target),
                         .previous_blob = blob::ReferenceView(source),
                         .attributes = state.attributes};
  commit(context, key, relocation);
}

std::optional<blob::Reference> Committer::find_previous_blob(const log::Record& change,
                                                             const HashedKey& key) {
  Partition& partition = partitions_[key.partition];
  if (change.previous.value_size < blob::kMinValueBytes || partition.get_stats().blobs.count == 0)
    return std::nullopt;
  const LookupResult found = partition.find_key(key);
  return found.get_blob() ? std::optional(*found.get_blob()) : std::nullopt;
}

void Committer::record_blob_change(const log::Record& change, log::Address end) noexcept {
  if (change.op != Op::expire && blob_files_.record_change(change.previous_blob, change.blob, end))
    collection_worker_.schedule();
}

}  // namespace ttlstore::store
