#include "transaction/transaction.hpp"

namespace ttlstore::store {

void Transaction::clear() {
  written_.clear();
  changes_.assign(1, {.op = Op::clear});
  changed_bytes_ = 0;
  cleared_ = true;
}

void Transaction::set_replication_offset(std::string_view offset) {
  if (changes_.empty()) return;
  changes_.insert(changes_.begin(), {.op = log::kTerm, .key = bytes_.emplace_back(offset)});
}

// Freeing space needs the partitions, so what the batch has read holds afterwards only if nothing
// was logged meanwhile.
bool Transaction::free_disk_space(const Error& error, int attempt) {
  const log::Position before = engine_.get_log_end();
  locks_ = {};
  if (!engine_.runner.free_disk_space(error, attempt)) return false;
  locks_ = engine_.write_lock.lock_partitions(context_);
  return engine_.get_log_end().chained_checksum == before.chained_checksum;
}

void Transaction::commit() {
  engine_.fork_detector.check();
  engine_.coordinator.participant->set_in_batch(false);  // Heartbeats resume for the commit.
  // The batch may have created a coalesced key and then erased it.
  std::erase_if(changes_, [](const log::Record& change) {
    return change.op == Op::del && !change.previous.exists;
  });
  for (int attempt = 1; !changes_.empty(); ++attempt) {
    try {
      engine_.write_path->commit_batch(context_, changes_, locks_);
      break;
    } catch (const Error& error) {
      if (!is_disk_full(error) || !free_disk_space(error, attempt)) throw;
    }
  }
  Partitions& partitions = engine_.partitions;
  for (const auto& [key, written] : written_) {
    partitions[partitions.hasher(key).partition].get_single_flight().invalidate_key(key);
  }
}

BatchKeyHandle::BatchKeyHandle(Transaction& transaction, const HashedKey& key, Stale stale)
    : transaction_(transaction), key_(key) {
  const auto written = transaction.written_.find(key.bytes);
  if (written != transaction.written_.end()) {
    current_ = written->second;
    KeyState& state = current_.state;
    const bool is_stale = state.stored && state.get_removal_time() != state.deadline &&
                          get_context().has_passed(state.deadline);
    if (is_stale && stale == Stale::exclude) state = {.hidden = state.to_previous_entry()};
  } else if (!transaction.cleared_) {
    const LookupResult found = find_live(transaction.engine_, get_context(), key, nullptr, stale);
    current_.state = found;
    if (found.attributes)
      current_.state.attributes = Attributes(attribute_bytes_ = found.attributes.get_bytes());
    in_memory_ = found.is_in_memory();
  }
}

void BatchKeyHandle::read_value(std::string& value) {
  if (current_.value) {
    value = *current_.value;
  } else {
    read_found_value(transaction_.engine_, key_, get_partition().find_key(key_), value);
  }
}

std::optional<blob::Reader> BatchKeyHandle::open_blob() {
  if (current_.value) return std::nullopt;
  return open_found_blob(transaction_.engine_, key_, get_partition().find_key(key_));
}

std::pair<const std::string_view, Transaction::WrittenKey>& BatchKeyHandle::get_written_key() {
  const auto known = transaction_.written_.find(key_.bytes);
  if (known != transaction_.written_.end()) return *known;
  Transaction::WrittenKey added = current_;
  added.state.attributes = transaction_.copy_attributes(current_.state.attributes);
  return *transaction_.written_.emplace(transaction_.bytes_.emplace_back(key_.bytes), added).first;
}

void BatchKeyHandle::commit_change(Op op, const KeyProperties& properties, std::string_view value) {
  std::string bytes(value);
  const Attributes attributes = transaction_.copy_attributes(properties.attributes);
  auto& [key, result] = get_written_key();
  if (!transaction_.coalesces_ || result.last_bytes == nullptr) {
    result.last_change = transaction_.changes_.size();
    result.last_bytes = &transaction_.bytes_.emplace_back();
    transaction_.changes_.push_back(
        {.op = op, .key = key, .previous = get_state().to_previous_entry()});
    transaction_.changed_bytes_ += key.size();
  }
  log::Record& change = transaction_.changes_[result.last_change];
  change.deadline = properties.deadline;
  change.attributes = attributes;
  if (op != Op::expire) {
    transaction_.changed_bytes_ += value.size() - change.value.size();
    bytes.swap(*result.last_bytes);
    change.op = op;
    change.value = *result.last_bytes;
  }
  result.state = {.stored = op != Op::del,
                  .deadline = properties.deadline,
                  .value_size = op == Op::expire ? get_state().value_size : value.size(),
                  .attributes = attributes};
  if (op != Op::expire) result.value = change.value;
}

}  // namespace ttlstore::store
