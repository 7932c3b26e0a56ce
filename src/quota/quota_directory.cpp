#include "quota/quota_directory.hpp"

#include <algorithm>
#include <cassert>
#include <ranges>
#include <utility>

#include "base/coding.hpp"
#include "base/error.hpp"
#include "base/scope_exit.hpp"
#include "log/segment.hpp"
#include "manifest/manifest.hpp"

namespace ttlstore::store {

namespace {

bool is_shared_file(const std::string& name) {
  return is_data_file(name) || name.starts_with(kManifestName) || name == ipc::kControlFileName ||
         name == ipc::kAccessFileName;
}

// To find space, btrfs writes back the control file, and the next store to it raises SIGBUS if
// there is none. So large writes leave some, beyond the reservations that its free space does not
// show.
void require_free_space(const Directory& directory, std::uint64_t bytes, const std::string& name) {
  if (directory.get_file_system() == FileSystem::copy_on_write &&
      directory.get_free_bytes() < bytes + 3_MiB)
    throw make_system_error(ENOSPC, "allocate space for", directory.get_path() / name);
}

}  // namespace

// Wraps the files whose size may change.
class QuotaDirectory::QuotaFile final : public FileWrapper {
 public:
  QuotaFile(const std::shared_ptr<File>& file, QuotaDirectory& directory, std::string name,
            std::uint64_t size = 0)
      : FileWrapper(file),
        file_(*file),
        directory_(directory),
        name_(std::move(name)),
        counted_bytes_(size) {}

  // An allocation is undone if it leaves no space for a store to the control file.
  void allocate(std::uint64_t size) override {
    grow_to(size, [&] {
      if (size > counted_bytes_ + 64_KiB)
        require_free_space(directory_, size - counted_bytes_, name_);
      file_.allocate(size);
      ipc::Participant* participant = directory_.participant_;
      if (size <= counted_bytes_ || participant == nullptr ||
          participant->try_prepare_control_writes_again())
        return;
      file_.truncate(counted_bytes_);
      throw make_system_error(ENOSPC, "allocate space for", name_);
    });
  }

  void write(std::uint64_t offset, std::string_view bytes) override {
    grow_to(offset + bytes.size(), [&] { file_.write(offset, bytes); });
  }

  void sync_mapped_prefix(std::string_view bytes) override { file_.sync_mapped_prefix(bytes); }

  void write_pieces(std::uint64_t offset, const Pieces& pieces) override {
    grow_to(offset + pieces[0].size() + pieces[1].size() + pieces[2].size(),
            [&] { file_.write_pieces(offset, pieces); });
  }

  void truncate(std::uint64_t size) override {
    FileWrapper::truncate(size);
    directory_.record_size(name_, counted_bytes_ = size);
  }

 private:
  // The size is recorded twice, because a measurement in between would miss it.
  void grow_to(std::uint64_t size, const auto& write) try {
    if (size <= counted_bytes_) return write();
    directory_.record_size(name_, size, false);
    write();
    directory_.record_size(name_, counted_bytes_ = size);
  } catch (const Error& error) {
    if (is_disk_full(error) && directory_.participant_ != nullptr)
      directory_.participant_->wait_for_control_space();
    throw;
  }

  File& file_;
  QuotaDirectory& directory_;
  std::string name_;
  std::atomic<std::uint64_t> counted_bytes_;
};

void QuotaDirectory::measure_files() {
  for (const FileEntry& file : list_files()) {
    if (parse_file_number(file.name, blob::kRecycledExtension)) {
      remove(file.name);
      continue;
    }
    const bool is_foreign = !is_shared_file(file.name);
    record_size(file.name, is_foreign ? file.allocated_bytes : file.size);
    if (!is_foreign) continue;
    foreign_bytes_ += file.allocated_bytes;
    foreign_files_.push_back(file);
  }
}

bool QuotaDirectory::remeasure_foreign_files() {
  if (foreign_bytes_ == 0) return false;
  const std::vector<FileEntry> files = list_files();
  const std::uint64_t previous_bytes = foreign_bytes_;
  for (FileEntry& foreign : foreign_files_) {
    const auto current = std::ranges::find(files, foreign.name, &FileEntry::name);
    const std::uint64_t allocated = current != files.end() ? current->allocated_bytes : 0;
    if (allocated >= foreign.allocated_bytes) continue;
    record_size(foreign.name, allocated);
    foreign_bytes_ -= std::exchange(foreign.allocated_bytes, allocated) - allocated;
  }
  return foreign_bytes_ < previous_bytes;
}

void QuotaDirectory::share_counts(ipc::Participant& participant) {
  participant_ = &participant;
  // One change is left unseen, if there is any, so that the next refresh sums the others' streams.
  seen_change_count_ = std::max(participant.get_control().file_changes.get_count(), 1UL) - 1;
}

void QuotaDirectory::refresh_counts() {
  if (participant_->get_control().file_changes.get_count() == seen_change_count_) return;
  const ScopedLock lock(mutex_);
  refresh_if_changed();
}

// Measuring needs no repair after a process has died, unlike a shared counter.
void QuotaDirectory::refresh_if_changed() {
  if (participant_ == nullptr) return;
  const ipc::FileChangeLog& changes = participant_->get_control().file_changes;
  const std::uint64_t change_count = changes.get_count();
  if (change_count == seen_change_count_) return;
  if (const auto names = changes.list_names(seen_change_count_, change_count)) {
    for (const std::string& name : *names | std::views::filter(is_shared_file))
      set_size(name, round_up(find_status(name).value_or(FileStatus{}).size, 4_KiB));
  } else {
    measure_shared_files();
  }
  const std::uint64_t stream_bytes = participant_->sum_stream_bytes();
  const std::uint64_t growth = stream_bytes - foreign_stream_bytes_.exchange(stream_bytes);
  total_bytes_ += growth;
  blob_bytes_ += growth;
  seen_change_count_ = change_count;
}

void QuotaDirectory::measure_shared_files() {
  std::map<std::string, std::uint64_t> sizes;
  for (const FileEntry& file : find_files(is_shared_file))
    sizes[file.name] = round_up(file.size, 4_KiB);
  for (const std::string& name : sizes_ | std::views::keys) {
    if (is_shared_file(name)) sizes.try_emplace(name, 0);
  }
  for (const auto& [name, size] : sizes) set_size(name, size);
}

void QuotaDirectory::publish_change(std::string_view name) {
  if (participant_ == nullptr) return;
  participant_->wait_for_control_space();
  if (participant_->get_control().file_changes.add_change(name) == seen_change_count_)
    ++seen_change_count_;
}

// Throws unless the limit leaves `bytes`.
void QuotaDirectory::reserve_bytes(std::uint64_t bytes) {
  while (total_bytes_ + bytes > limit_ && !recycled_.empty()) delete_recycled_file();
  if (total_bytes_ + bytes <= limit_) return;
  throw Error(Errc::full,
              get_path().string() +
                  " would exceed max_disk; erase keys in small batches, or raise max_disk");
}

void QuotaDirectory::record_size(const std::string& name, std::uint64_t size, bool is_allocated) {
  size = round_up(size, 4_KiB);
  const ScopedLock lock(mutex_);
  if (!is_allocated && limit_ != unlimited) {
    refresh_if_changed();
    const auto counted = sizes_.find(name);
    const std::uint64_t old_size = counted != sizes_.end() ? counted->second : 0;
    if (size > old_size) reserve_bytes(size - old_size);
  }
  set_size(name, size);
  if (is_allocated) publish_change(name);
}

void QuotaDirectory::set_size(const std::string& name, std::uint64_t size) {
  // A removal must not allocate memory, because the file is already deleted.
  if (size == 0 && !sizes_.contains(name)) return;
  add_bytes(name, size - std::exchange(sizes_[name], size));
  if (const auto base = parse_file_number(name, log::kSegmentExtension))
    log_end_ = std::max(log_end_.load(), *base + size);
  if (size == 0) sizes_.erase(name);
}

void QuotaDirectory::resize_anonymous_file(std::uint64_t old_size, std::uint64_t new_size) {
  if (new_size > old_size) require_free_space(*this, new_size - old_size, "");
  const std::uint64_t growth = round_up(new_size, 4_KiB) - round_up(old_size, 4_KiB);
  const ScopedLock lock(mutex_);
  if (new_size > old_size) reserve_bytes(growth);
  total_bytes_ += growth;
  blob_bytes_ += growth;
  participant_->get_slot().stream_bytes += growth;
  publish_change({});
}

// `bytes` may be a negative number, modulo 2^64.
void QuotaDirectory::add_bytes(const std::string& name, std::uint64_t bytes) {
  total_bytes_ += bytes;
  if (parse_file_number(name, log::kSegmentExtension)) log_bytes_ += bytes;
  if (parse_file_number(name, blob::kFileExtension)) blob_bytes_ += bytes;
}

void QuotaDirectory::recycle_files(std::span<const std::uint64_t> numbers,
                                   std::uint64_t max_recycled_bytes) {
  delete_recycled_files(max_recycled_bytes);
  const ScopeExit finish([this] { unsynced_recycled_bytes_ = 0; });

  std::multimap<std::uint64_t, std::string> renamed;
  std::uint64_t bytes = 0;
  try {
    for (const std::uint64_t number : numbers) {
      const std::string name = blob::make_file_name(number);
      const std::unique_ptr<File> file = open(name, Access::read);
      const std::uint64_t size = file ? file->size() : 0;
      ScopedLock lock(mutex_);
      const bool fits = size > 0 && recycled_bytes_ + bytes + size <= max_recycled_bytes;
      lock.unlock();
      if (!fits) {
        remove(name);
        continue;
      }
      const auto added = renamed.emplace(size, format_file_name(number, blob::kRecycledExtension));
      rename(name, added->second);
      if (file->is_recyclable()) {
        bytes += size;
      } else {
        remove(renamed.extract(added).mapped());
      }
    }
    // A power loss must not leave new contents under the old name, where a feed would look.
    if (!renamed.empty()) sync();
  } catch (...) {
    for (const std::string& name : renamed | std::views::values) remove(name);
    throw;
  }
  const ScopedLock lock(mutex_);
  recycled_.merge(renamed);
  recycled_bytes_ += bytes;
}

std::unique_ptr<File> QuotaDirectory::reuse_file(const std::string& name, std::uint64_t size) {
  ScopedLock lock(mutex_);
  auto found = recycled_.upper_bound(size);
  if (found != recycled_.begin()) --found;
  if (found == recycled_.end() || found->first > 2 * size) return nullptr;
  const auto recycled = recycled_.extract(found);
  recycled_bytes_ -= recycled.key();
  lock.unlock();

  // The file leaves the pool even on failure. Another program may have deleted or linked it.
  try {
    if (find_status(recycled.mapped()).value_or(FileStatus{}).link_count == 1) {
      rename(recycled.mapped(), name);
      if (std::shared_ptr<File> opened = open(name, Access::write)) {
        auto file = std::make_unique<QuotaFile>(opened, *this, name, recycled.key());
        if (recycled.key() > size) file->truncate(size);
        return file;
      }
    }
  } catch (...) {
    remove(recycled.mapped());
    throw;
  }
  remove(recycled.mapped());
  return nullptr;
}

bool QuotaDirectory::delete_recycled_files(std::uint64_t max_bytes) {
  const ScopedLock lock(mutex_);
  const bool has_excess = recycled_bytes_ > max_bytes;
  while (recycled_bytes_ > max_bytes) delete_recycled_file();
  return has_excess;
}

void QuotaDirectory::delete_recycled_file() {
  const auto& [size, name] = *recycled_.begin();
  DirectoryWrapper::remove(name);
  if (const auto entry = sizes_.extract(name)) total_bytes_ -= entry.mapped();
  recycled_bytes_ -= size;
  publish_change(name);
  recycled_.erase(recycled_.begin());
}

std::unique_ptr<File> QuotaDirectory::open_in_place(const std::string& name) {
  const std::shared_ptr<File> file = DirectoryWrapper::open_in_place(name);
  return file ? std::make_unique<QuotaFile>(file, *this, name, file->size()) : nullptr;
}

std::unique_ptr<File> QuotaDirectory::create(const std::string& name) {
  auto file = std::make_unique<QuotaFile>(DirectoryWrapper::create(name), *this, name);
  record_size(name, 0);
  return file;
}

void QuotaDirectory::link(const File& file, const std::string& name) {
  record_size(name, file.size(), false);
  DirectoryWrapper::link(file, name);
  record_size(name, file.size());
}

void QuotaDirectory::remove(const std::string& name) {
  DirectoryWrapper::remove(name);
  record_size(name, 0);
}

// Nothing may fail after the rename, which commits a manifest.
void QuotaDirectory::rename(const std::string& from, const std::string& to) {
  std::string new_name = to;
  const ScopedLock lock(mutex_);
  DirectoryWrapper::rename(from, to);
  set_size(to, 0);
  if (auto entry = sizes_.extract(from)) {
    if (to.ends_with(blob::kRecycledExtension)) unsynced_recycled_bytes_ += entry.mapped();
    add_bytes(from, -entry.mapped());
    add_bytes(to, entry.mapped());
    entry.key() = std::move(new_name);
    sizes_.insert(std::move(entry));
  }
  publish_change(from);
  publish_change(to);
}

}  // namespace ttlstore::store
