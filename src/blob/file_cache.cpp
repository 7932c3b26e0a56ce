#include "blob/file_cache.hpp"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "base/error.hpp"

namespace ttlstore::blob {

FilePin map_file(Directory& directory, std::uint64_t number) {
  const std::string name = make_file_name(number);
  const std::unique_ptr<File> file = directory.open(name, Access::read);
  if (!file) return nullptr;
  // A writer renames a file and then checks for readers, so one of the two sees the other.
  file->prevent_recycling();
  if (!directory.find_status(name)) return nullptr;
  return std::make_shared<MappedFile>(directory.get_path() / name, file->map(Access::read));
}

FilePin FileCache::find_file(const Reference& reference) {
  Shard& shard = shards_[reference.file_number % kShardCount];
  FilePin replaced;  // Unmapped after the lock is released.
  ScopedLock lock(shard.mutex);
  if (const auto found = shard.slots.find(reference.file_number); found != shard.slots.end()) {
    Slot& slot = found->second;
    if (slot.last_use != shard.use_count) slot.last_use = ++shard.use_count;
    // A file that was mapped just after its creation may have been shorter.
    if (slot.file->mapping.size() >= reference.offset + reference.record_size) return slot.file;
  }
  lock.unlock();
  FilePin file = map_file(directory_, reference.file_number);
  if (!file) return nullptr;

  lock.lock();
  replaced = std::exchange(shard.slots[reference.file_number], {file, ++shard.use_count}).file;
  if (shard.slots.size() > kShardCapacity) {
    const auto get_last_use = [](const auto& each) { return each.second.last_use; };
    const auto oldest = std::ranges::min_element(shard.slots, {}, get_last_use);
    replaced = std::move(shard.slots.extract(oldest).mapped().file);
  }
  return file;
}

FilePin FileCache::get_file(const Reference& reference) {
  if (FilePin file = find_file(reference)) return file;
  throw make_corruption_error(directory_.get_path() / make_file_name(reference.file_number),
                              "file is missing");
}

void FileCache::release_file(std::uint64_t number) {
  Shard& shard = shards_[number % kShardCount];
  ScopedLock lock(shard.mutex);
  const auto released = shard.slots.extract(number);
  lock.unlock();
}

void FileCache::release_deleted_files() {
  std::vector<std::uint64_t> numbers;
  for (Shard& shard : shards_) {
    const ScopedLock lock(shard.mutex);
    numbers.append_range(shard.slots | std::views::keys);
  }
  if (numbers.empty()) return;
  const auto existing = list_numbered_files(directory_, kFileExtension);
  for (const std::uint64_t number : numbers) {
    if (!existing.contains(number)) release_file(number);
  }
}

void FileCache::release_all() {
  for (Shard& shard : shards_) {
    const ScopedLock lock(shard.mutex);
    shard.slots.clear();
  }
}

}  // namespace ttlstore::blob
