// Queries about an open file or directory, and about its file system.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "platform/directory.hpp"

namespace ttlstore {

// `path` is for messages.
[[nodiscard]] struct stat stat_descriptor(int descriptor, const std::filesystem::path& path);

[[nodiscard]] inline bool is_same_inode(const struct stat& left, const struct stat& right) {
  return left.st_dev == right.st_dev && left.st_ino == right.st_ino;
}

// The descriptor's link in /proc/self/fd, if /proc is mounted.
[[nodiscard]] std::optional<std::filesystem::path> find_proc_link(int descriptor);

struct FileSystemTraits {
  FileSystem kind = FileSystem::copy_on_write;
  bool has_reflinks = false;  // If so, FileSystem::in_place applies only to unshared blocks.
  bool is_overlay = false;
  bool is_fuse = false;
};

// Describes the file system that contains `descriptor`. `path` is for error messages.
[[nodiscard]] FileSystemTraits get_file_system_traits(int descriptor,
                                                      const std::filesystem::path& path);

// `magic` is statfs's f_type. FUSE is classified by is_local_fuse() instead.
[[nodiscard]] FileSystem classify_file_system(std::uint32_t magic);

// `type` and `source` are the fields of a FUSE mount in /proc/self/mountinfo.
[[nodiscard]] bool is_local_fuse(std::string_view type, std::string_view source);

// INT64_MAX if the file system reports no size.
[[nodiscard]] std::uint64_t query_free_bytes(int descriptor);

// Whether the file shares blocks with a reflinked copy. Returns true if FIEMAP fails.
[[nodiscard]] bool has_shared_extents(int descriptor);

// The id of the process that holds an flock on `descriptor`, if /proc/locks lists it.
[[nodiscard]] std::optional<int> find_flock_holder(int descriptor);

// Takes a shared lock on one byte, which lasts as long as the open file description. Returns false,
// with errno set, on failure.
bool lock_byte(int descriptor, std::uint64_t offset);
// A `count` of 0 reaches to the end.
void unlock_bytes(int descriptor, std::uint64_t offset, std::uint64_t count);
// Whether another open file description has locked that byte, or nullopt if the query fails.
[[nodiscard]] std::optional<bool> is_byte_locked(int descriptor, std::uint64_t offset);

}  // namespace ttlstore
