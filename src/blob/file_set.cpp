#include "blob/file_set.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include <ttlstore/error.hpp>
#include <ttlstore/options.hpp>

#include "base/error.hpp"
#include "blob/file_cache.hpp"

namespace ttlstore::blob {
namespace {

void write_zeros(File& file, std::uint64_t start, std::uint64_t end) {
  const std::array<char, 4_KiB> zeros{};
  for (; start < end; start += zeros.size())
    file.write(start, {zeros.data(), std::min(end - start, zeros.size())});
}

}  // namespace

FileSet::FileSet(Directory& directory, std::uint64_t log_end, ipc::Coordinator& coordinator,
                 FileRecycler recycler)
    : directory_(directory), coordinator_(coordinator), recycler_(std::move(recycler)) {
  ScopedLock lock(mutex_);
  adopt_listing(log_end);
  for (auto& [number, entry] : entries_) entry.state.is_on_probation = false;
  const std::uint64_t last_number = entries_.empty() ? 0 : entries_.rbegin()->first;
  lock.unlock();
  skip_numbers(std::max(log_end, last_number + 1));
  adopt_shared_state(log_end, false);
}

void FileSet::adopt_listing(std::uint64_t log_end) {
  const std::uint64_t change_count = coordinator_.control.file_changes.get_count();
  const std::map<std::uint64_t, std::uint64_t> sizes =
      list_numbered_files(directory_, kFileExtension);
  const auto is_deleted = [&](const auto& entry) { return !sizes.contains(entry.first); };
  std::erase_if(open_entries_, is_deleted);
  std::erase_if(entries_, is_deleted);
  for (const auto& [number, size] : sizes) {
    const auto [entry, is_new] = entries_.try_emplace(number);
    FileState& state = entry->second.state;
    if (is_new) {
      state = {.number = number,
               .live_bytes = size,
               .last_reference = log_end,
               .queue_order = next_queue_order_++,
               .is_inherited = true,
               .is_on_probation = true};
    }
    state.size = state.used_bytes = size;
  }
  file_count_ = entries_.size();
  listed_change_count_ = change_count;
}

void FileSet::refresh_listing(std::uint64_t log_end) {
  const ipc::FileChangeLog& changes = coordinator_.control.file_changes;
  const std::uint64_t change_count = changes.get_count();
  const auto names = changes.list_names(listed_change_count_, change_count);
  const auto is_blob_file = [](const std::string& name) { return name.ends_with(kFileExtension); };
  if (!names || std::ranges::any_of(*names, is_blob_file)) return adopt_listing(log_end);
  listed_change_count_ = change_count;
}

void FileSet::adopt_shared_state(std::uint64_t log_end, bool has_skipped_log) {
  const ScopedLock lock(mutex_);
  for (const auto& [index, active] : active_entries_ | std::views::enumerate) {
    if (active == nullptr) continue;
    if (std::cmp_greater_equal(index, kGroupCount)) {
      active->trimmed_size = active->state.used_bytes;
      keep_unused_space(*active);
    }
    active->state.is_active = false;
    active->state.used_bytes = active->state.size;
  }
  active_entries_ = {};
  refresh_listing(log_end);
  if (has_skipped_log) {
    for (auto& [number, entry] : entries_) {
      entry.state.is_inherited = true;
      entry.state.last_reference = log_end;
    }
  }
  for (const auto& [group, shared] :
       coordinator_.control.active_blob_files | std::views::enumerate) {
    const auto found = entries_.find(shared.number);
    if (shared.number == 0 || found == entries_.end()) continue;
    Entry& entry = found->second;
    if (!entry.file) {
      entry.file = directory_.open_in_place(make_file_name(found->first));
      has_unsynced_name_ = true;
    }
    if (!entry.file) continue;
    open_entries_[found->first] = active_entries_[group] = &entry;
    entry.state.is_active = true;
    entry.state.is_on_probation = group != std::to_underlying(Group::survivors);
    entry.state.used_bytes = std::min<std::uint64_t>(shared.used_bytes, entry.state.size);
    entry.state.live_bytes = std::min(entry.state.live_bytes, entry.state.used_bytes);
  }
  // Another process may have collected a file that this one had yet to trim.
  for (Entry* entry : open_entries_ | std::views::values) {
    if (!entry->keeps_size) entry->trimmed_size.reset();
  }
  close_synced_files();
}

// A process that is killed here leaves a group without an active file, which is harmless.
void FileSet::publish_active_files() {
  for (const auto& [entry, shared] :
       std::views::zip(active_entries_, coordinator_.control.active_blob_files)) {
    if (entry != nullptr && shared.number == entry->state.number) continue;
    shared.number = 0;
    if (entry == nullptr) continue;
    shared.used_bytes = entry->state.used_bytes;
    shared.number = entry->state.number;
  }
}

std::optional<PendingBlob> FileSet::try_append(Group group, const RecordBody& body) {
  ScopedLock lock(mutex_);
  const std::size_t index = std::to_underlying(group);
  const auto has_space = [&](const Entry* active) {
    return active != nullptr && active->state.get_unused_bytes() >= body.reference.record_size;
  };
  Entry* const previous = active_entries_[kGroupCount + index];
  Entry* const entry = has_space(previous) ? previous : active_entries_[index];
  if (!has_space(entry)) return std::nullopt;
  PendingBlob blob{body.reference, entry->pin};
  blob.reference.file_number = entry->state.number;
  blob.reference.offset = entry->state.used_bytes;
  entry->state.used_bytes += body.reference.record_size;
  if (entry != previous)
    coordinator_.control.active_blob_files[index].used_bytes = entry->state.used_bytes;
  lock.unlock();
  write_reserved(blob, body);
  return blob;
}

// The pin keeps the entry and its descriptor.
void FileSet::write_reserved(const PendingBlob& blob, const RecordBody& body) {
  ScopedLock lock(mutex_);
  Entry& entry = entries_.at(blob.reference.file_number);
  const std::shared_ptr<File> file = entry.file;
  if (!file) throw Error(Errc::closed, "the store is closed");
  lock.unlock();
  body.write(*file, blob.reference.file_number, blob.reference.offset);
  lock.lock();
  entry.needs_sync = entry.needs_writeback = true;
  unsynced_bytes_ += body.reference.record_size;
}

FileSet::Entry& FileSet::add_entry(std::uint64_t number, std::uint64_t size,
                                   std::uint64_t log_end) {
  Entry& entry = entries_[number];
  entry.state = {.number = number,
                 .size = size,
                 .used_bytes = size,
                 .created_at = log_end,
                 .queue_order = next_queue_order_++,
                 .is_on_probation = true};
  file_count_ = entries_.size();
  has_unsynced_name_ = true;
  return entry;
}

void FileSet::check_open() const {
  if (is_closed_) throw Error(Errc::closed, "the store is closed");
}

// Files are preallocated, so that a reader maps each one once, and a full disk fails early.
PendingBlob FileSet::create_file(std::uint64_t size, std::uint64_t log_end) {
  check_open();
  const std::uint64_t number = allocate_number();
  const std::string name = make_file_name(number);
  try {
    std::shared_ptr<File> file = clear_purge_address_ == 0 ? recycler_(name, size) : nullptr;
    const bool is_recycled = file != nullptr;
    if (!is_recycled) file = directory_.create(name);
    file->allocate(size);
    const ScopedLock lock(mutex_);
    Entry& entry = add_entry(number, size, is_recycled ? 0 : log_end);
    open_entries_[number] = &entry;
    entry.file = std::move(file);
    return {{.file_number = number}, entry.pin};
  } catch (...) {
    remove_file(number);
    directory_.remove(name);
    throw;
  }
}

void FileSet::start_file(Group group, std::uint64_t size, std::uint64_t required_bytes,
                         std::uint64_t log_end) {
  const ScopedLock creation_lock(creation_mutex_);
  ScopedLock lock(mutex_);
  if (Entry* active = active_entries_[std::to_underlying(group)]) {
    if (active->state.get_unused_bytes() >= required_bytes) return;
    retire_active_file(group);
  }
  lock.unlock();
  if (coordinator_.participant->has_others()) trim_files();  // The lock may soon pass to one.
  PendingBlob created;
  try {
    created = create_file(size, log_end);
  } catch (const Error& error) {
    const std::uint64_t min_size = round_up(required_bytes, 64_KiB);
    if (!is_disk_full(error) || min_size >= size) throw;
    created = create_file(min_size, log_end);
  }
  lock.lock();
  Entry& entry = entries_.at(created.reference.file_number);
  entry.state.used_bytes = 0;
  entry.state.is_active = true;
  entry.state.is_on_probation = group != Group::survivors;
  active_entries_[std::to_underlying(group)] = &entry;
  publish_active_files();
}

PendingBlob FileSet::create_own_file(const RecordBody& body, std::uint64_t log_end) {
  const ScopedLock creation_lock(creation_mutex_);
  PendingBlob blob = create_file(body.reference.record_size, log_end);
  const std::uint64_t number = blob.reference.file_number;
  blob.reference = body.reference;
  blob.reference.file_number = number;
  blob.reference.offset = 0;
  return blob;
}

std::uint64_t FileSet::allocate_number() { return coordinator_.control.next_blob_number++; }

void FileSet::skip_numbers(std::uint64_t number) {
  std::atomic<std::uint64_t>& next_number = coordinator_.control.next_blob_number;
  std::uint64_t current = next_number;
  while (current < number && !next_number.compare_exchange_weak(current, number)) continue;
}

std::shared_ptr<const void> FileSet::link_file(File& file, std::uint64_t number,
                                               std::uint64_t log_end) {
  const std::string name = make_file_name(number);
  const std::uint64_t size = file.size();

  const ScopedLock creation_lock(creation_mutex_);
  check_open();
  try {
    directory_.link(file, name);
    skip_numbers(number + 1);
    const ScopedLock lock(mutex_);
    return add_entry(number, size, log_end).pin;
  } catch (...) {
    directory_.remove(name);
    throw;
  }
}

bool FileSet::record_change(ReferenceView previous, ReferenceView current,
                            std::uint64_t log_end) noexcept {
  const ScopedLock lock(mutex_);
  if (const auto found = current ? entries_.find((*current).file_number) : entries_.end();
      found != entries_.end()) {
    found->second.state.live_bytes += (*current).record_size;
    found->second.state.last_reference = std::max(found->second.state.last_reference, log_end);
  }
  const auto found = previous ? entries_.find((*previous).file_number) : entries_.end();
  if (found == entries_.end()) return false;
  FileState& state = found->second.state;
  state.live_bytes -= std::min(state.live_bytes, (*previous).record_size);
  unreported_dead_bytes_ += (*previous).record_size;
  if (state.live_bytes > 0 && unreported_dead_bytes_ < state.size / 4) return false;
  unreported_dead_bytes_ = 0;
  return true;
}

void FileSet::record_clear(std::uint64_t purge_address, bool is_replay) noexcept {
  const ScopedLock lock(mutex_);
  clear_purge_address_ = std::max(clear_purge_address_.load(), purge_address);
  for (auto& [number, entry] : entries_) {
    entry.state.live_bytes = 0;
    entry.state.is_inherited = false;
  }
  for (Entry* active : active_entries_) {
    if (active != nullptr && !is_replay) seal_file(*active);
  }
}

// The unused space counts as dead, unless the file is trimmed.
void FileSet::seal_file(Entry& entry) {
  std::ranges::replace(active_entries_, &entry, nullptr);
  publish_active_files();
  entry.state.is_active = false;
  entry.trimmed_size = std::exchange(entry.state.used_bytes, entry.state.size);
}

// Trimming frees blocks that a recycled file would allocate again, and may wait for the device to
// discard them. So smaller records fill a file's end, and a small remainder is kept.
void FileSet::retire_active_file(Group group) {
  const auto seal_replaced_file = [this](Entry& entry) {
    mutex_.assert_held();
    const bool is_remainder_small =
        entry.state.get_unused_bytes() <= entry.state.size / kKeptEndDivisor;
    seal_file(entry);
    if (is_remainder_small) keep_unused_space(entry);
  };
  Entry*& active = active_entries_[std::to_underlying(group)];
  Entry*& previous = active_entries_[kGroupCount + std::to_underlying(group)];
  if (previous != nullptr) seal_replaced_file(*previous);
  if (coordinator_.participant->has_others() || active->state.get_unused_bytes() <= kMinValueBytes)
    return seal_replaced_file(*active);
  previous = std::exchange(active, nullptr);
  publish_active_files();
}

// The end of a recycled file has removed values, which trim_files() then overwrites.
void FileSet::keep_unused_space(Entry& entry) {
  entry.keeps_size = true;
  if (entry.state.created_at != 0) entry.trimmed_size.reset();
}

void FileSet::trim_files() noexcept {
  ipc::ProcessLock::Guard held;
  ScopedLock lock(mutex_);
  for (auto open = open_entries_.begin(); open != open_entries_.end();) {
    const std::uint64_t number = open->first;
    Entry& entry = *open++->second;
    if (!entry.trimmed_size) continue;
    if (!held) held = coordinator_.write_lock.try_lock();
    if (!held) return;
    const std::optional<std::uint64_t> size = std::exchange(entry.trimmed_size, std::nullopt);
    const std::shared_ptr<const void> pin = entry.pin;
    const std::shared_ptr<File> file = entry.file;
    const bool keeps_size = entry.keeps_size;
    const std::uint64_t old_size = entry.state.size;
    bool is_trimmed = false;
    lock.unlock();
    try {
      // Another directory's store may be scanning a file that has a second hard link.
      if (file->get_status().link_count <= 1) {
        keeps_size ? write_zeros(*file, *size, old_size) : file->truncate(*size);
        is_trimmed = !keeps_size;
      }
    } catch (const std::exception&) {
      // The unused space stays allocated until the file is collected.
    }
    lock.lock();
    if (is_trimmed) entry.state.size = entry.state.used_bytes = *size;
    if (keeps_size) entry.needs_sync = true;
    open = open_entries_.upper_bound(number);
  }
}

void FileSet::seal_files(const std::function<bool(const FileState&)>& matches) {
  ScopedLock lock(mutex_);
  for (Entry* active : active_entries_) {
    if (active != nullptr && matches(active->state)) seal_file(*active);
  }
  lock.unlock();
  trim_files();
}

// Returns the first open file from number `cursor` on that has `flag`, which it clears.
std::shared_ptr<File> FileSet::take_next_file(std::uint64_t& cursor, bool Entry::* flag) {
  const ScopedLock lock(mutex_);
  for (auto open = open_entries_.lower_bound(cursor); open != open_entries_.end(); ++open) {
    if (!std::exchange(open->second->*flag, false)) continue;
    cursor = open->first + 1;
    return open->second->file;
  }
  return nullptr;
}

void FileSet::sync() {
  if (is_empty()) return;
  trim_files();
  unsynced_bytes_ = 0;
  std::uint64_t cursor = 0;
  while (const auto file = take_next_file(cursor, &Entry::needs_sync)) file->sync();
  if (has_unsynced_name_.exchange(false)) directory_.sync();

  const ScopedLock lock(mutex_);
  close_synced_files();
}

void FileSet::close_synced_files() {
  std::erase_if(open_entries_, [](const auto& open) {
    Entry& entry = *open.second;
    if (entry.state.is_active || entry.needs_sync || entry.trimmed_size ||
        entry.pin.use_count() > 1)
      return false;
    entry.file.reset();
    return true;
  });
}

void FileSet::start_writeback() {
  trim_files();
  std::uint64_t cursor = 0;
  while (const auto file = take_next_file(cursor, &Entry::needs_writeback))
    file->start_writeback(File::kEndOfFile);
}

std::size_t FileSet::get_open_count() const {
  const ScopedLock lock(mutex_);
  return open_entries_.size();
}

std::vector<FileState> FileSet::get_states(bool is_obsolete) const {
  std::vector<FileState> states;
  const ScopedLock lock(mutex_);
  states.reserve(entries_.size());
  for (const auto& [number, entry] : entries_) {
    if (entry.state.is_obsolete == is_obsolete) states.push_back(entry.state);
  }
  return states;
}

void FileSet::update_state(std::uint64_t number, const std::function<void(FileState&)>& update) {
  const ScopedLock lock(mutex_);
  if (const auto found = entries_.find(number); found != entries_.end())
    update(found->second.state);
}

// Waits for a creation, which may be reusing a file that has such bytes.
void FileSet::request_purge(std::uint64_t log_address, std::uint64_t end_number) {
  const ScopedLock creation_lock(creation_mutex_);
  const ScopedLock lock(mutex_);
  for (auto& [number, entry] : entries_) {
    if (entry.state.created_at <= log_address && number < end_number) entry.state.must_purge = true;
  }
  if (log_address >= clear_purge_address_ && end_number == UINT64_MAX) clear_purge_address_ = 0;
}

void FileSet::requeue_file(std::uint64_t number) {
  update_state(number, [this](FileState& state) {
    mutex_.assert_held();
    state.queue_order = next_queue_order_++;
    state.is_on_probation = false;
  });
}

std::optional<FileState> FileSet::claim_file(std::uint64_t number) {
  seal_files([number](const FileState& state) { return state.number == number; });
  if (coordinator_.participant->is_blob_file_pending_elsewhere(number)) return std::nullopt;
  const ScopedLock lock(mutex_);
  const auto found = entries_.find(number);
  // A new file becomes active just before its creator's pin is released.
  if (found == entries_.end() || found->second.pin.use_count() > 1 || found->second.state.is_active)
    return std::nullopt;
  return found->second.state;
}

void FileSet::remove_file(std::uint64_t number) noexcept {
  ScopedLock lock(mutex_);
  open_entries_.erase(number);
  const auto removed = entries_.extract(number);
  file_count_ = entries_.size();
  lock.unlock();
}

void FileSet::close() noexcept {
  const ScopedLock creation_lock(creation_mutex_);
  is_closed_ = true;
  const ScopedLock lock(mutex_);
  active_entries_ = {};
  for (const auto& [number, entry] : open_entries_) {
    entry->state.is_active = false;
    entry->file.reset();
  }
  open_entries_.clear();
}

}  // namespace ttlstore::blob
