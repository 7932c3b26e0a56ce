#include "harness/disk.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cstdlib>
#include <iostream>
#include <thread>
#include <vector>

#include "harness/posix.hpp"

namespace ttlstore::bench {
namespace {

std::uint64_t get_file_allocation(const std::filesystem::path& path) {
  constexpr std::uint64_t stat_block_size = 512;
  struct stat status{};
  // A store that is still open may have deleted the file since it was listed.
  if (::lstat(path.c_str(), &status) != 0 && errno != ENOENT) throw_errno("stat " + path.string());
  return status.st_blocks * stat_block_size;
}

// `call` takes a descriptor, and returns an error number or 0.
template <class Call>
void for_each_file(const std::filesystem::path& directory, const std::string& verb, Call call) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    const std::string action = verb + ' ' + entry.path().string();
    const int opened = ::open(entry.path().c_str(), O_RDONLY | O_CLOEXEC);
    if (opened < 0 && errno == ENOENT) continue;  // As in get_file_allocation().
    const CheckedDescriptor file(opened, action);
    errno = call(file.get());
    if (errno != 0) throw_errno(action);
  }
}

// Under the `discard` mount option, each unlink can wait a millisecond for the device. Errors are
// ignored, because the caller's remove_all() reports them.
void unlink_files_in_parallel(const std::filesystem::path& directory) {
  constexpr std::size_t thread_count = 16;
  std::error_code error;
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (std::size_t number = 0; number < thread_count; ++number) {
    threads.emplace_back([number, entries = std::filesystem::directory_iterator(directory, error)] {
      for (const auto& entry : entries) {
        if (hash_value(entry.path()) % thread_count == number) ::unlink(entry.path().c_str());
      }
    });
  }
}

}  // namespace

TempDirectory::TempDirectory(const std::filesystem::path& parent) {
  std::string name = parent / "ttlstore-bench-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw_errno("create a directory in " + parent.string());
  path_ = name;
}

TempDirectory::~TempDirectory() {
  unlink_files_in_parallel(path_);
  std::error_code error;
  std::filesystem::remove_all(path_, error);
  if (error) std::cerr << "warning: cannot remove " << path_ << ": " << error.message() << '\n';
}

std::uint64_t get_allocated_bytes(const std::filesystem::path& directory) {
  std::uint64_t total = get_file_allocation(directory);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    total += get_file_allocation(entry.path());
  }
  return total;
}

void flush_file_system(const std::filesystem::path& directory) {
  const std::string action = "flush " + directory.string();
  const CheckedDescriptor opened(::open(directory.c_str(), O_RDONLY | O_DIRECTORY), action);
  if (::syncfs(opened.get()) != 0) throw_errno(action);
}

void sync_files(const std::filesystem::path& directory) {
  for_each_file(directory, "sync", [](int file) { return ::fdatasync(file) == 0 ? 0 : errno; });
}

void drop_from_page_cache(const std::filesystem::path& directory) {
  sync_files(directory);  // Dirty pages would stay.
  for_each_file(directory, "drop the pages of",
                [](int file) { return ::posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED); });
}

bool is_memory_backed(const std::filesystem::path& directory) {
  struct statfs status{};
  if (::statfs(directory.c_str(), &status) != 0) throw_errno("stat " + directory.string());
  return status.f_type == TMPFS_MAGIC || status.f_type == RAMFS_MAGIC;
}

}  // namespace ttlstore::bench
