#include "platform/directory.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <thread>

#include "base/error.hpp"
#include "base/scope_exit.hpp"
#include "platform/fork.hpp"
#include "platform/linux/permissions.hpp"
#include "platform/linux/posix_file.hpp"

namespace ttlstore {
namespace {

namespace fs = std::filesystem;

class PosixDirectory final : public Directory {
 public:
  explicit PosixDirectory(DirectoryHandlePtr handle) : handle_(std::move(handle)) {}

  ~PosixDirectory() override { PosixDirectory::unlock(); }

  [[nodiscard]] const fs::path& get_path() const override { return handle_->get_path(); }

  [[nodiscard]] FileSystem get_file_system() const override { return handle_->get_traits().kind; }

  [[nodiscard]] bool has_reflinks() const override { return handle_->get_traits().has_reflinks; }

  [[nodiscard]] std::uint64_t get_free_bytes() const override {
    return query_free_bytes(handle_->get_descriptor());
  }

  [[nodiscard]] std::vector<FileEntry> find_files(const NameFilter& matches) const override {
    std::vector<FileEntry> files;
    for (const std::string& name : handle_->list_names()) {
      if (!matches(name)) continue;
      // The writer may have deleted the file since the listing.
      if (const auto status = handle_->stat_file(name, AT_SYMLINK_NOFOLLOW)) {
        files.push_back({name, static_cast<std::uint64_t>(status->st_size),
                         static_cast<std::uint64_t>(status->st_blocks) * S_BLKSIZE});
      }
    }
    return files;
  }

  [[nodiscard]] std::unique_ptr<Directory> reopen() const override {
    return std::make_unique<PosixDirectory>(handle_);
  }

  void call_with_path(const PathCallback& callback) const override {
    handle_->call_with_path(callback);
  }

  [[nodiscard]] std::optional<FileStatus> find_status(const std::string& name) const override {
    return handle_->stat_file(name).transform(
        [this](const struct stat& status) { return handle_->to_file_status(status); });
  }

  [[nodiscard]] std::unique_ptr<File> open(const std::string& name, Access access) override {
    return access == Access::write ? open_for_writing(name) : open_for_reading(name);
  }

  [[nodiscard]] std::unique_ptr<File> open_in_place(const std::string& name) override {
    occupy_standard_descriptors();
    FileDescriptor file = handle_->open_file(name, O_RDWR | O_NOFOLLOW);
    if (file.is_valid()) return std::make_unique<PosixFile>(handle_, std::move(file), name);
    if (errno == ENOENT) return nullptr;
    throw handle_->make_error("open", name);
  }

  [[nodiscard]] std::unique_ptr<File> create(const std::string& name) override {
    remove(name);
    const struct stat parent = stat_descriptor(handle_->get_descriptor(), handle_->get_path());
    auto file = std::make_unique<PosixFile>(
        handle_, handle_->create_file(name, get_new_file_mode(parent)), name);
    try {
      inherit_ownership(handle_->get_descriptor(), parent, file->get_descriptor(),
                        file->get_path());
    } catch (...) {
      handle_->try_remove(name.c_str());
      throw;
    }
    return file;
  }

  [[nodiscard]] std::unique_ptr<File> create_anonymous() override {
    occupy_standard_descriptors();
    FileDescriptor file(
        ::openat(handle_->get_descriptor(), ".", O_TMPFILE | O_RDWR | O_CLOEXEC, kPrivateMode));
    if (file.is_valid()) return std::make_unique<PosixFile>(handle_, std::move(file), "");
    if (errno != EOPNOTSUPP) throw handle_->make_error("create a staging file in", "");
    // FAT and many FUSE file systems lack O_TMPFILE.
    const std::string name = PosixFile::make_temporary_name();
    const ScopeExit remove_name([&] { handle_->try_remove(name.c_str()); });
    return std::make_unique<PosixFile>(handle_, handle_->create_file(name, kPrivateMode), "");
  }

  void link(const File& file, const std::string& name) override {
    if (file.get_status().link_count == 0) {
      // Creating a file is the only thread-safe way to apply the umask.
      const std::unique_ptr<File> reference = create(name);
      copy_permissions(stat_descriptor(reference->get_descriptor(), reference->get_path()),
                       file.get_descriptor(), file.get_path());
    }
    remove(name);
    const bool is_linked = try_link(file, name);
    const std::unique_ptr<File> target = is_linked ? open(name, Access::read) : create(name);
    if (!target) throw handle_->make_error("open", name);
    if (!is_linked) target->write(0, file.map(Access::read).view());
    // The file system may not have persisted any part of an anonymous file.
    target->sync();
  }

  void remove(const std::string& name) override {
    if (!handle_->try_remove(name.c_str())) throw handle_->make_error("remove", name);
  }

  void rename(const std::string& from, const std::string& to) override {
    handle_->rename(from, to);
  }

  void sync() override { handle_->sync(); }

  void verify_location() const override { handle_->verify_location(); }

  [[nodiscard]] bool try_lock(LockMode mode) override {
    if (!lock_) lock_.emplace([&] { return handle_->reopen().release(); });
    if (::flock(lock_->get(), (mode == LockMode::shared ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0)
      return true;
    if (errno == EWOULDBLOCK) return false;
    throw handle_->make_error("lock", "");
  }

  void unlock() override {
    // close() alone would leave the lock held by a child that is between vfork and exec.
    if (lock_) ::flock(lock_->get(), LOCK_UN);
    lock_.reset();
  }

  [[nodiscard]] std::optional<int> find_lock_holder() const override {
    return find_flock_holder(handle_->get_descriptor());
  }

 private:
  [[nodiscard]] std::unique_ptr<PosixFile> open_for_reading(const std::string& name) const {
    FileDescriptor file = handle_->open_file(name, O_RDONLY);
    if (file.is_valid()) return std::make_unique<PosixFile>(handle_, std::move(file), name);
    if (errno == ENOENT) return nullptr;
    throw handle_->make_error("open", name);
  }

  [[nodiscard]] std::unique_ptr<PosixFile> open_for_writing(const std::string& name) const {
    occupy_standard_descriptors();
    // Deletes a copy that a killed writer left, unless another thread or process is writing one.
    const bool has_copy = handle_->stat_file(ReplacementLock::kFileName).has_value();
    if (Mutex& mutex = handle_->get_replacement_mutex(); has_copy && mutex.try_lock()) {
      const ScopedLock lock(mutex, std::adopt_lock);
      ReplacementLock(*handle_).try_claim_name();
    }
    const std::optional<struct stat> old_status = handle_->stat_file(name);
    if (!old_status) return nullptr;
    FileDescriptor descriptor = handle_->open_file(name, O_RDWR | O_NOFOLLOW);
    if (!descriptor.is_valid()) {
      const bool is_foreign =
          errno == ELOOP || (errno == EACCES && old_status->st_uid != ::geteuid());
      if (!is_foreign) throw handle_->make_error("open", name);
      std::unique_ptr<PosixFile> file = open_for_reading(name);
      if (file) file->replace_with_copy();
      return file;
    }
    auto file = std::make_unique<PosixFile>(handle_, std::move(descriptor), name);
    const bool is_copied_up =
        file->get_status().identity != handle_->to_file_status(*old_status).identity;
    if (!file->break_hard_links() && is_copied_up) std::this_thread::sleep_for(kMappingLeaseTime);
    return file;
  }

  [[nodiscard]] bool try_link(const File& file, const std::string& name) const {
    const int descriptor = handle_->get_descriptor();
    if (const auto source = find_proc_link(file.get_descriptor())) {
      return ::linkat(AT_FDCWD, source->c_str(), descriptor, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
    }
    // Before Linux 6.10 this requires CAP_DAC_READ_SEARCH.
    return ::linkat(file.get_descriptor(), "", descriptor, name.c_str(), AT_EMPTY_PATH) == 0;
  }

  DirectoryHandlePtr handle_;
  std::optional<ParentOnlyDescriptor> lock_;
};

void sync_directory_entry(const fs::path& path, const fs::path& parent_path) {
  const FileDescriptor parent(::open(parent_path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (parent.is_valid()) {
    if (TEMP_FAILURE_RETRY(::fsync(parent.get())) != 0)
      throw make_system_error(errno, "sync", parent_path);
    return;
  }
  if (errno != EACCES && errno != EPERM) throw make_system_error(errno, "open", parent_path);
  // Only a sync of the whole file system is certain to cover a parent that cannot be opened.
  const FileDescriptor child(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!child.is_valid() || ::syncfs(child.get()) != 0) throw make_system_error(errno, "sync", path);
}

// Creates `path` and any missing parents with mode 0700, and syncs their directory entries. Needs
// no read permission on the parents that exist.
void create_private_directories(const fs::path& path) {
  if (!path.has_relative_path() || path == ".") return;
  const fs::path parent_path = path.has_parent_path() ? path.parent_path() : ".";
  if (!path.has_filename()) return create_private_directories(parent_path);

  std::error_code ignored;
  if (!fs::exists(path, ignored)) {
    create_private_directories(parent_path);
    const FileDescriptor parent(::open(parent_path.c_str(), O_PATH | O_CLOEXEC));
    if (!parent.is_valid()) throw make_system_error(errno, "create", path);
    require_local(get_file_system_traits(parent.get(), parent_path).kind, path);
    if (::mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
      throw make_system_error(errno, "create", path);
    }
  } else if (fs::exists(path / kManifestName, ignored)) {
    return;
  }
  // An existing directory without a store may not have had its entry synced either.
  sync_directory_entry(path, parent_path);
}

FileDescriptor open_directory_descriptor(const fs::path& path) {
  FileDescriptor readable(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (readable.is_valid() || errno != EACCES) return readable;
  // A directory that can be written but not listed can still hold a load's staging files.
  if (::access(path.c_str(), W_OK | X_OK) != 0) {
    errno = EACCES;
    return readable;
  }
  return FileDescriptor(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
}

}  // namespace

std::unique_ptr<Directory> open_directory(const fs::path& path, bool create) {
  if (path.empty()) throw Error(Errc::invalid_argument, "the store's directory has an empty name");
  // Absolute, so that the application may change its working directory. If that is outside the
  // root, or below a directory that the process cannot search, only the relative path resolves.
  std::error_code error;
  fs::path absolute = fs::absolute(path, error);
  if (error) absolute = path;
  const fs::path canonical = error ? fs::path() : fs::weakly_canonical(absolute, error);
  const fs::path& resolvable = error ? path : canonical;
  absolute = error ? absolute.lexically_normal() : canonical;
  occupy_standard_descriptors();
  if (create) create_private_directories(resolvable);

  FileDescriptor descriptor = open_directory_descriptor(resolvable);
  if (descriptor.is_valid()) {
    return std::make_unique<PosixDirectory>(
        std::make_shared<DirectoryHandle>(std::move(descriptor), absolute));
  }
  if (errno != ENOENT && errno != ENOTDIR) throw make_system_error(errno, "open", absolute);
  const char* cause = errno == ENOENT ? "it does not exist" : "it is not a directory";
  throw Error(Errc::not_a_store, "there is no store at " + absolute.string() + ": " + cause);
}

}  // namespace ttlstore
