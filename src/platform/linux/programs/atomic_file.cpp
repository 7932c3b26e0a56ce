#include "platform/atomic_file.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <format>
#include <system_error>

#include "base/error.hpp"
#include "platform/entropy.hpp"
#include "platform/linux/file_system.hpp"

namespace ttlstore {
namespace {

namespace fs = std::filesystem;

bool is_mount_point(const fs::path& path) {
  struct statx status{};
  return ::statx(AT_FDCWD, path.c_str(), 0, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

// In a sticky directory such as /tmp, another user can create the file first to gain access to the
// dump. This is the rule of the kernel's fs.protected_regular.
bool is_trusted_owner(uid_t owner, const fs::path& directory) {
  struct stat status{};
  return owner == ::geteuid() || (::stat(directory.c_str(), &status) == 0 &&
                                  ((status.st_mode & S_ISVTX) == 0 || owner == status.st_uid));
}

class LinuxAtomicFile final : public AtomicFile {
 public:
  explicit LinuxAtomicFile(const fs::path& path) : name_(path), file_(open_descriptor(path)) {
    check_result(file_.is_valid());
  }

  ~LinuxAtomicFile() override {
    if (!temp_path_.empty()) ::unlink(temp_path_.c_str());
  }

  [[nodiscard]] bool is_terminal() const override { return ::isatty(file_.get()) == 1; }

  void commit() override {
    if (target_.empty()) return;
    inherit_permissions();
    check_result(::fsync(file_.get()) == 0);
    publish();
    const FileDescriptor parent(::open(target_.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
    check_result(parent.is_valid() && ::fsync(parent.get()) == 0);
  }

 private:
  static constexpr off_t kWritebackBytes = 2 << 20;
  static constexpr std::string_view kTempPrefix = ".ttlstore-dump-";

  int open_descriptor(const fs::path& path) {
    if (path == "-" || path == "/dev/stdout" || path == "/dev/fd/1") {
      name_ = "standard output";
      return ::dup(STDOUT_FILENO);
    }
    if (std::error_code ignored; fs::exists(path, ignored) && !fs::is_regular_file(path)) {
      return ::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY);
    }
    target_ = fs::weakly_canonical(fs::absolute(path));  // Preserves a symbolic link at `path`.
    if (is_mount_point(target_)) throw_mount_point_error();

    int descriptor = ::open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (descriptor < 0 && errno != EOPNOTSUPP) return descriptor;
    if (descriptor >= 0) {
      if (find_proc_link(descriptor)) return descriptor;
      ::close(descriptor);
    }
    // NFS and FAT do not support O_TMPFILE, and linking an anonymous file requires /proc.
    std::string name = target_.parent_path() / std::format("{}XXXXXX", kTempPrefix);
    descriptor = ::mkostemp(name.data(), O_CLOEXEC);
    if (descriptor >= 0) temp_path_ = name;
    return descriptor;
  }

  std::streamsize xsputn(const char* bytes, std::streamsize count) override {
    for (std::streamsize offset = 0; offset < count;) {
      const ssize_t size = ::write(file_.get(), bytes + offset, count - offset);
      check_result(size >= 0 || errno == EINTR);
      if (size > 0) offset += size;
    }
    size_ += count;
    if (!target_.empty() && size_ - writeback_offset_ >= kWritebackBytes) {
      // Shortens the fsync in commit(), which reports any failure.
      ::sync_file_range(file_.get(), writeback_offset_, size_ - writeback_offset_,
                        SYNC_FILE_RANGE_WRITE);
      writeback_offset_ = size_;
    }
    return count;
  }

  int_type overflow(int_type byte) override {
    const char character = traits_type::to_char_type(byte);
    if (byte != traits_type::eof()) xsputn(&character, 1);
    return traits_type::not_eof(byte);
  }

  // Copies the owner, mode and ACL of the existing file at `target_`, if any.
  void inherit_permissions() const {
    struct stat old_status{};
    if (::stat(target_.c_str(), &old_status) != 0) return check_result(errno == ENOENT);
    if (!is_trusted_owner(old_status.st_uid, target_.parent_path())) return;

    struct stat new_status{};
    check_result(::fstat(file_.get(), &new_status) == 0);
    const mode_t mode = old_status.st_mode & ACCESSPERMS;
    // Unchanged attributes are not set, because FAT rejects the calls.
    if (new_status.st_uid != old_status.st_uid || new_status.st_gid != old_status.st_gid) {
      const bool is_private_to_caller = new_status.st_uid == old_status.st_uid && (mode & 077) == 0;
      if (::fchown(file_.get(), old_status.st_uid, old_status.st_gid) != 0 &&
          !is_private_to_caller) {
        const int error_number = errno;
        throw std::system_error(
            error_number, std::generic_category(),
            std::format("cannot replace {} and keep its owner {}:{}; remove it first, or redirect "
                        "standard output to it",
                        name_, old_status.st_uid, old_status.st_gid));
      }
    }
    inherit_acl();
    if ((new_status.st_mode & ACCESSPERMS) != mode) check_result(::fchmod(file_.get(), mode) == 0);
  }

  void inherit_acl() const {
    constexpr const char* kAclAttribute = "system.posix_acl_access";
    std::string acl(XATTR_SIZE_MAX, '\0');
    const ssize_t size = ::getxattr(target_.c_str(), kAclAttribute, acl.data(), acl.size());
    if (size >= 0) {
      check_result(
          ::fsetxattr(file_.get(), kAclAttribute, acl.data(), static_cast<size_t>(size), 0) == 0);
    } else if (errno != EOPNOTSUPP) {
      // The new file may have inherited the directory's default ACL.
      check_result(errno == ENODATA &&
                   (::fremovexattr(file_.get(), kAclAttribute) == 0 || errno == ENODATA));
    }
  }

  // linkat cannot replace a file, so replacing one links a temporary name and renames that.
  void publish() {
    if (temp_path_.empty()) {
      const fs::path link = find_proc_link(file_.get()).value_or(fs::path());
      const auto link_as = [&](const fs::path& name) {
        return ::linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
      };
      if (link_as(target_)) return;
      check_result(errno == EEXIST);
      const fs::path temp_path =
          target_.parent_path() / std::format("{}{}", kTempPrefix, generate_random_id());
      check_result(link_as(temp_path));
      temp_path_ = temp_path;
    }
    const bool is_renamed = ::rename(temp_path_.c_str(), target_.c_str()) == 0;
    if (!is_renamed && errno == EBUSY) throw_mount_point_error();  // Linux < 5.8 has no mount flag.
    check_result(is_renamed);
    temp_path_.clear();
  }

  [[noreturn]] void throw_mount_point_error() const {
    throw std::runtime_error(
        std::format("cannot replace {} atomically, because it is a mount point; mount its "
                    "directory instead, or redirect standard output to it",
                    name_));
  }

  void check_result(bool succeeded) const {
    if (succeeded) return;
    const int number = errno;
    throw std::system_error(number, std::generic_category(), "cannot write to " + name_);
  }

  std::string name_;    // For error messages.
  fs::path target_;     // Empty for a pipe or a device.
  fs::path temp_path_;  // Empty while the file is anonymous.
  FileDescriptor file_;
  off_t size_ = 0;
  off_t writeback_offset_ = 0;
};

}  // namespace

std::unique_ptr<AtomicFile> AtomicFile::open(const fs::path& path) {
  return std::make_unique<LinuxAtomicFile>(path);
}

std::filesystem::path create_private_temp_directory(std::string_view prefix) {
  std::string path = (std::filesystem::temp_directory_path() / prefix).string() + "XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) throw make_system_error(errno, "create", path);
  return path;
}

}  // namespace ttlstore
