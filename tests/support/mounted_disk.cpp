#include "support/mounted_disk.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <sstream>

#include "base/error.hpp"
#include "platform/file_descriptor.hpp"

namespace ttlstore::test {
namespace {

constexpr std::uint64_t kMinXfsBytes = 300_MiB;
constexpr std::uint64_t kMinBtrfsBytes = 16_MiB;

void run_disk_tool(const std::string& command, std::initializer_list<fs::path> paths) {
  std::ostringstream line;
  line << "PATH=$PATH:/usr/sbin:/sbin " << command << " >/dev/null";
  for (const fs::path& path : paths) line << ' ' << std::quoted(path.string());
  if (std::system(line.str().c_str()) != 0) throw std::runtime_error(command + " failed");
}

FileDescriptor open_or_throw(const fs::path& path, int flags) {
  FileDescriptor file(::open(path.c_str(), flags | O_CLOEXEC, 0600));
  if (!file.is_valid()) throw make_system_error(errno, "open", path);
  return file;
}

// A sync releases space that is reserved by delayed allocation, or freed but not yet committed.
void sync_file_system(const fs::path& path) { ::syncfs(open_or_throw(path, O_RDONLY).get()); }

}  // namespace

void enter_private_mount_namespace() {
  thread_local bool entered = false;
  if (entered) return;
  if (::unshare(CLONE_NEWNS) != 0 ||
      ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) {
    throw make_system_error(errno, "enter a private mount namespace, which requires root");
  }
  entered = true;
}

std::optional<std::string> MountedDisk::get_skip_reason(const std::string& type) {
  try {
    const MountedDisk probe(type, 8_MiB);
    return std::nullopt;
  } catch (const std::exception& failure) {
    return "cannot mount " + type + " here: " + failure.what();
  }
}

MountedDisk::MountedDisk(const std::string& type, std::uint64_t bytes, const MountedDisk* host) {
  if (host != nullptr) image_ = host->get_path() / "image";
  enter_private_mount_namespace();
  fs::create_directory(path_);
  if (type == "tmpfs") {
    const std::string size = "size=" + std::to_string(bytes);
    if (::mount("tmpfs", path_.c_str(), "tmpfs", 0, size.c_str()) == 0) return;
    throw make_system_error(errno, "mount", path_);
  }
  std::string options = "-m 0 -b 4096 -E lazy_itable_init=0,lazy_journal_init=0";
  if (type == "xfs") {
    options = "";
    bytes = std::max(bytes, kMinXfsBytes);
  } else if (type == "btrfs") {
    options = "--mixed";
    bytes = std::max(bytes, kMinBtrfsBytes);
  }
  std::ofstream(image_).close();
  fs::resize_file(image_, bytes);
  run_disk_tool("mkfs." + type + " -q " + options, {image_});
  mount_image(type);
}

MountedDisk::MountedDisk(AfterPowerLoss power_loss) {
  fs::create_directory(path_);
  fs::copy_file(power_loss.disk.image_, image_);
  mount_image("ext4");
}

MountedDisk::~MountedDisk() { ::umount2(path_.c_str(), MNT_DETACH); }

void MountedDisk::mount_image(const std::string& type) const {
  // commit=600 keeps ext4 from committing its journal while the image is being copied.
  run_disk_tool("mount -t " + type + (type == "ext4" ? " -o loop,commit=600" : " -o loop"),
                {image_, path_});
}

void MountedDisk::fill(std::uint64_t free_bytes) const {
  const fs::path placeholder = path_ / "placeholder";
  std::ofstream(placeholder, std::ios::binary) << std::string(free_bytes, 'x');
  const FileDescriptor filler = open_or_throw(path_ / "filler", O_WRONLY | O_CREAT);
  const std::string block(4_KiB, 'x');
  for (off_t size = ::lseek(filler.get(), 0, SEEK_END), previous_size = -1;
       size != previous_size;) {
    previous_size = size;
    sync_file_system(path_);
    for (off_t step = 64_MiB; step >= std::ssize(block); step /= 2) {
      while (::fallocate(filler.get(), 0, size, step) == 0) size += step;
    }
    // A failed allocation may have partly succeeded.
    size = ::lseek(filler.get(), 0, SEEK_END);
    for (ssize_t written = 0; (written = ::write(filler.get(), block.data(), block.size())) > 0;) {
      size += written;
    }
  }
  if (free_bytes == 0) return;
  fs::remove(placeholder);
  sync_file_system(path_);
}

void MountedDisk::release_space() const {
  fs::remove(path_ / "filler");
  sync_file_system(path_);
}

}  // namespace ttlstore::test
