#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <memory>

#include "base/mutex.hpp"
#include "base/prefetch.hpp"
#include "blob/reference.hpp"
#include "platform/directory.hpp"

namespace ttlstore::blob {

// A read-only mapping of a blob file. It stays readable after the file is deleted, and keeps the
// file from being recycled.
struct MappedFile {
  std::filesystem::path path;
  MemoryMapping mapping;
};

using FilePin = std::shared_ptr<const MappedFile>;

// Returns null if the file is missing.
[[nodiscard]] FilePin map_file(Directory& directory, std::uint64_t number);

// Maps blob files when they are first read, and keeps the most recently used mappings. It holds no
// descriptor. Thread-safe.
class FileCache {
 public:
  explicit FileCache(Directory& directory) : directory_(directory) {}

  // Returns the file of `reference`, or null if it is missing.
  [[nodiscard]] FilePin find_file(const Reference& reference);

  // The same, but throws CorruptionError if it is missing.
  [[nodiscard]] FilePin get_file(const Reference& reference);

  // A mapping keeps the space of a deleted file allocated.
  void release_file(std::uint64_t number);
  void release_deleted_files();
  void release_all();

 private:
  struct Slot {
    FilePin file;
    std::uint64_t last_use = 0;
  };

  // By file number, so that concurrent readers seldom share a mutex.
  struct alignas(kCacheLineBytes) Shard {
    Mutex mutex;
    std::map<std::uint64_t, Slot> slots TTLSTORE_GUARDED_BY(mutex);
    std::uint64_t use_count TTLSTORE_GUARDED_BY(mutex) = 0;
  };
  static constexpr std::size_t kShardCount = 64;
  static constexpr std::size_t kShardCapacity = 64;

  Directory& directory_;
  std::array<Shard, kShardCount> shards_;
};

}  // namespace ttlstore::blob
