#include "platform/linux/file_system.hpp"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <fcntl.h>
#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <fstream>
#include <span>
#include <sstream>
#include <string>

#include "base/error.hpp"

namespace ttlstore {
namespace {

// The literals are missing from <linux/magic.h>.
constexpr auto kLocalMagicNumbers = std::to_array<std::uint32_t>({
    BTRFS_SUPER_MAGIC,   CRAMFS_MAGIC,          ECRYPTFS_SUPER_MAGIC, EROFS_SUPER_MAGIC_V1,
    EXFAT_SUPER_MAGIC,   F2FS_SUPER_MAGIC,      ISOFS_SUPER_MAGIC,    JFFS2_SUPER_MAGIC,
    MINIX2_SUPER_MAGIC2, MINIX3_SUPER_MAGIC,    MINIX_SUPER_MAGIC2,   MSDOS_SUPER_MAGIC,
    NILFS_SUPER_MAGIC,   OVERLAYFS_SUPER_MAGIC, RAMFS_MAGIC,          REISERFS_SUPER_MAGIC,
    SQUASHFS_MAGIC,      UDF_SUPER_MAGIC,
    0x42535041,  // APFS
    0x61756673,  // aufs
    0xca451a4e,  // bcachefs
    0x6a656a63,  // fakeowner, in Docker Desktop
    0x0000482b,  // HFS+
    0x3153464a,  // JFS
    0x5346544e,  // NTFS
    0x7366746e,  // ntfs3
    0x00007275,  // romfs
    0x6a656a62,  // shiftfs
    0x24051905,  // UBIFS
    0x00011954,  // UFS
    0x53464846,  // wslfs
    0x5941ff53,  // YAFFS
    0x2fc12fc1,  // ZFS
});

constexpr auto kLocalFuseNames = std::to_array<std::string_view>(
    {"bcachefs",      "bindfs",   "cryfs",          "encfs",    "erofsfuse",
     "exfat",         "ext4",     "fuse-overlayfs", "fuse2fs",  "gocryptfs",
     "grpcfuse",      "lklfuse",  "mergerfs",       "ntfs-3g",  "portal",
     "rawBridge",     "securefs", "shfs",           "snapfuse", "squashfuse",
     "squashfuse_ll", "unionfs",  "unionfs-fuse",   "virtiofs", "zfs"});

// Local and remote FUSE mounts have the same magic number, so this checks the mount's type. Without
// /proc the type is unknown, and the mount is accepted.
bool is_on_local_fuse(int descriptor) {
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) return true;
  const std::string device =
      std::to_string(major(status.st_dev)) + ":" + std::to_string(minor(status.st_dev));
  // proc(5): "<id> <parent id> <major>:<minor> <root> <mount point> ... - <type> <source> ...".
  std::ifstream mounts("/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream columns(line);
    std::string field;
    if (!(columns >> field >> field >> field) || field != device) continue;
    while (columns >> field && field != "-") continue;
    std::string type;
    std::string source;
    columns >> type >> source;
    return is_local_fuse(type, source);
  }
  return true;
}

}  // namespace

struct stat stat_descriptor(int descriptor, const std::filesystem::path& path) {
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) throw make_system_error(errno, "stat", path);
  return status;
}

std::optional<std::filesystem::path> find_proc_link(int descriptor) {
  std::filesystem::path link = "/proc/self/fd/" + std::to_string(descriptor);
  struct stat target{};
  if (::stat(link.c_str(), &target) != 0 ||
      !is_same_inode(target, stat_descriptor(descriptor, link))) {
    return std::nullopt;
  }
  return link;
}

bool is_local_fuse(std::string_view type, std::string_view source) {
  constexpr std::string_view kSubtypePrefix = "fuse.";
  if (type.starts_with("fuseblk")) return true;
  if (type.starts_with(kSubtypePrefix)) type.remove_prefix(kSubtypePrefix.size());
  if (type != "fuse") return std::ranges::contains(kLocalFuseNames, type);
  // With no subtype, the source is a local path, a remote address or the program's name.
  return (source.starts_with('/') && !source.starts_with("//")) ||
         std::ranges::contains(kLocalFuseNames, source.substr(0, source.find('#')));
}

FileSystem classify_file_system(std::uint32_t magic) {
  if (magic == EXT4_SUPER_MAGIC || magic == XFS_SUPER_MAGIC || magic == TMPFS_MAGIC) {
    return FileSystem::in_place;
  }
  return std::ranges::contains(kLocalMagicNumbers, magic) ? FileSystem::copy_on_write
                                                          : FileSystem::network;
}

FileSystemTraits get_file_system_traits(int descriptor, const std::filesystem::path& path) {
  struct statfs status{};
  if (::fstatfs(descriptor, &status) != 0) throw make_system_error(errno, "stat", path);
  const auto magic = static_cast<std::uint32_t>(status.f_type);
  if (magic == FUSE_SUPER_MAGIC) {
    return {.kind = is_on_local_fuse(descriptor) ? FileSystem::copy_on_write : FileSystem::network,
            .is_fuse = true};
  }
  return {.kind = classify_file_system(magic),
          .has_reflinks = magic == XFS_SUPER_MAGIC,
          .is_overlay = magic == OVERLAYFS_SUPER_MAGIC};
}

void require_local(FileSystem kind, const std::filesystem::path& path) {
  if (kind != FileSystem::network) return;
  throw Error(Errc::network_file_system,
              path.string() +
                  " is on a network file system, or on a type that is not known to be local, where "
                  "locks and mapped files are not safe; keep the store on a local disk");
}

std::uint64_t query_free_bytes(int descriptor) {
  struct statvfs status{};
  // A tmpfs without a size reports no blocks at all.
  if (::fstatvfs(descriptor, &status) != 0 || status.f_blocks == 0) return INT64_MAX;
  return status.f_bavail * status.f_frsize;
}

bool has_shared_extents(int descriptor) {
  constexpr std::uint32_t kExtentCount = 32;
  for (std::uint64_t offset = 0;;) {
    alignas(fiemap) std::array<std::byte, sizeof(fiemap) + kExtentCount * sizeof(fiemap_extent)>
        buffer{};
    auto* const request = reinterpret_cast<fiemap*>(buffer.data());
    request->fm_start = offset;
    request->fm_length = FIEMAP_MAX_OFFSET - offset;
    request->fm_extent_count = kExtentCount;
    if (::ioctl(descriptor, FS_IOC_FIEMAP, request) != 0) return true;
    for (const fiemap_extent& extent :
         std::span(&request->fm_extents[0], request->fm_mapped_extents)) {
      if ((extent.fe_flags & FIEMAP_EXTENT_SHARED) != 0) return true;
      offset = extent.fe_logical + extent.fe_length;
    }
    if (request->fm_mapped_extents < kExtentCount) return false;
  }
}

std::optional<int> find_flock_holder(int descriptor) {
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) return std::nullopt;
  // proc(5): "1: FLOCK ADVISORY WRITE <pid> <major>:<minor>:<inode> 0 EOF". On btrfs and overlays
  // that device is not the one that stat reports, so only the inode is compared.
  std::ifstream locks("/proc/locks");
  for (std::string line; std::getline(locks, line);) {
    std::string skipped;
    std::string kind;
    std::string file;
    int process_id = 0;
    std::istringstream(line) >> skipped >> kind >> skipped >> skipped >> process_id >> file;
    if (kind == "FLOCK" && file.ends_with(":" + std::to_string(status.st_ino))) return process_id;
  }
  return std::nullopt;
}

namespace {

// Returns the resulting l_type, or nullopt on failure.
std::optional<short> run_lock_command(int descriptor, int command, short type, std::uint64_t offset,
                                      std::uint64_t count = 1) {
  struct flock range{};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = static_cast<off_t>(offset);
  range.l_len = static_cast<off_t>(count);
  if (::fcntl(descriptor, command, &range) != 0) return std::nullopt;
  return range.l_type;
}

}  // namespace

bool lock_byte(int descriptor, std::uint64_t offset) {
  return run_lock_command(descriptor, F_OFD_SETLK, F_RDLCK, offset).has_value();
}

void unlock_bytes(int descriptor, std::uint64_t offset, std::uint64_t count) {
  run_lock_command(descriptor, F_OFD_SETLK, F_UNLCK, offset, count);
}

std::optional<bool> is_byte_locked(int descriptor, std::uint64_t offset) {
  return run_lock_command(descriptor, F_OFD_GETLK, F_WRLCK, offset).transform([](short type) {
    return type != F_UNLCK;
  });
}

}  // namespace ttlstore
