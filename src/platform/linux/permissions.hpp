// The owner, group and mode of new files. Each `path` is for messages.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>

#include "base/error.hpp"
#include "platform/linux/file_system.hpp"

namespace ttlstore {

// Skips calls that would change nothing, since a seccomp filter may forbid them.
inline void apply_permissions(int file, const struct stat& current, uid_t owner, gid_t group,
                              mode_t mode, const std::filesystem::path& path) {
  const mode_t group_only_bits = mode & S_IRWXG & ~((mode & S_IRWXO) << 3);
  if (::geteuid() != 0) owner = current.st_uid;
  const bool changes_owner = owner != current.st_uid;
  const bool changes_group = group != current.st_gid && (changes_owner || group_only_bits != 0);
  const auto was_applied = [&](int result, const char* action) {
    // The user lacks the privilege, the id is not mapped, or the file system has no owners or
    // modes.
    constexpr std::array kIgnoredErrors{EPERM, EACCES, EINVAL, EOPNOTSUPP, ENOSYS};
    if (result == 0 || std::ranges::contains(kIgnoredErrors, errno)) return result == 0;
    throw make_system_error(errno, action, path);
  };
  if (changes_group && !was_applied(::fchown(file, current.st_uid, group), "set the group of")) {
    mode &= ~group_only_bits;  // They would apply to another group.
  }
  if (mode != (current.st_mode & ACCESSPERMS)) was_applied(::fchmod(file, mode), "set the mode of");
  if (changes_owner) was_applied(::fchown(file, owner, static_cast<gid_t>(-1)), "set the owner of");
}

inline constexpr mode_t kPrivateMode = S_IRUSR | S_IWUSR;

// The mode before the umask is applied: the directory's read and write bits, and the owner's.
[[nodiscard]] inline mode_t get_new_file_mode(const struct stat& directory_status) {
  return kPrivateMode | (directory_status.st_mode & DEFFILEMODE);
}

// Sets the group of a new `file` to the directory's and, if root created it, its owner to the
// store's. In a directory that root owns, such as a container volume, that is the manifest's owner.
inline void inherit_ownership(int directory, const struct stat& directory_status, int file,
                              const std::filesystem::path& path) {
  uid_t owner = directory_status.st_uid;
  if (struct stat reference{};
      ::geteuid() == 0 &&
      ::fstatat(directory, kManifestName, &reference, AT_SYMLINK_NOFOLLOW) == 0 &&
      reference.st_uid != 0) {
    owner = reference.st_uid;
  }
  const struct stat current = stat_descriptor(file, path);
  apply_permissions(file, current, owner, directory_status.st_gid, current.st_mode & ACCESSPERMS,
                    path);
}

// Copies the mode of `source` to `file`, and its owner and group if this user is permitted to.
inline void copy_permissions(const struct stat& source, int file,
                             const std::filesystem::path& path) {
  apply_permissions(file, stat_descriptor(file, path), source.st_uid, source.st_gid,
                    kPrivateMode | (source.st_mode & DEFFILEMODE), path);
}

}  // namespace ttlstore
