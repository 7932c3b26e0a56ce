#pragma once

#include <cstdint>
#include <filesystem>

namespace ttlstore::bench {

// A new directory inside `parent`. Only that directory is removed afterwards.
class TempDirectory {
 public:
  explicit TempDirectory(const std::filesystem::path& parent);
  TempDirectory(const TempDirectory&) = delete;
  TempDirectory& operator=(const TempDirectory&) = delete;
  ~TempDirectory();

  [[nodiscard]] const std::filesystem::path& get_path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// Counts allocated blocks, not file sizes, because LMDB's files are sparse.
[[nodiscard]] std::uint64_t get_allocated_bytes(const std::filesystem::path& directory);

// Waits until the file system that holds `directory` has no dirty data.
void flush_file_system(const std::filesystem::path& directory);

// Waits until the files in `directory` are synced.
void sync_files(const std::filesystem::path& directory);

// Evicts only the files in `directory` from the page cache. They must not be mapped.
void drop_from_page_cache(const std::filesystem::path& directory);

[[nodiscard]] bool is_memory_backed(const std::filesystem::path& directory);

}  // namespace ttlstore::bench
