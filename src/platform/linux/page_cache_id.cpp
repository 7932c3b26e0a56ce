#include "platform/page_cache_id.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <string>

#include "base/coding.hpp"
#include "base/hash.hpp"
#include "platform/file_descriptor.hpp"

namespace ttlstore {
namespace {

// STATX_MNT_ID_UNIQUE of Linux 6.8, which older headers lack.
constexpr unsigned kStatxUniqueMountId = 0x4000;

std::optional<std::uint64_t> read_boot_id() {
  const FileDescriptor file(::open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
  std::array<char, 36> uuid{};
  if (!file.is_valid() || ::read(file.get(), uuid.data(), uuid.size()) != std::ssize(uuid)) {
    return std::nullopt;
  }
  return compute_checksum({uuid.data(), uuid.size()});
}

// ext4 and XFS create a sysfs directory for each superblock. Its inode number is the same for all
// bind mounts, so it survives the restart of a container, which the mount id does not.
std::uint64_t get_superblock_id(const struct statx& status) {
  std::error_code error;
  const std::filesystem::path device =
      std::filesystem::read_symlink("/sys/dev/block/" + std::to_string(status.stx_dev_major) + ":" +
                                        std::to_string(status.stx_dev_minor),
                                    error);
  for (const std::filesystem::path driver : {"/sys/fs/ext4", "/sys/fs/xfs"}) {
    struct stat entry{};
    if (!error && ::stat((driver / device.filename()).c_str(), &entry) == 0) return entry.st_ino;
  }
  return status.stx_mnt_id;
}

}  // namespace

std::optional<std::uint64_t> get_page_cache_id(const std::filesystem::path& file) {
  const std::optional<std::uint64_t> boot_id = read_boot_id();
  if (!boot_id) return std::nullopt;
  std::string identity;
  struct statx status{};
  // The directory too, since a copy made with hard links shares the file's inode.
  for (const std::filesystem::path& path : {file.parent_path(), file}) {
    const unsigned mask = STATX_INO | STATX_BTIME | kStatxUniqueMountId;
    if (::statx(AT_FDCWD, path.c_str(), 0, mask, &status) != 0) return std::nullopt;
    append_fixed(identity, status.stx_ino);
    append_fixed(identity, static_cast<std::uint64_t>(status.stx_btime.tv_sec));
    append_fixed(identity, status.stx_btime.tv_nsec);
  }
  append_fixed(identity, status.stx_dev_major);
  append_fixed(identity, status.stx_dev_minor);
  append_fixed(identity, get_superblock_id(status));
  return compute_checksum(identity, *boot_id);
}

}  // namespace ttlstore
