#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ttlstore/error.hpp>
#include <ttlstore/options.hpp>

#include "base/error.hpp"
#include "base/mutex.hpp"
#include "platform/directory.hpp"
#include "platform/linux/file_system.hpp"
#include "platform/memory_mapping.hpp"
#include "platform/thread.hpp"

namespace ttlstore {

// Runs `body`, which must not throw, in a task that has its own working directory and shares the
// memory and the descriptors. It uses the calling thread's thread-local storage, as the child in
// posix_spawn does, so that thread is suspended meanwhile. Its exit sends no signal.
inline void run_in_cloned_task(std::function<void()> body) {
  const MemoryMapping stack = MemoryMapping::map_anonymous(1_MiB);
  const auto run_body = [](void* argument) {
    (*static_cast<std::function<void()>*>(argument))();
    return 0;
  };
  const int task_id =
      ::clone(run_body, stack.data() + stack.size(), CLONE_VM | CLONE_FILES | CLONE_VFORK, &body);
  if (task_id < 0) throw make_system_error(errno, "start a task with its own working directory");
  ::waitpid(task_id, nullptr, __WALL);
}

// Runs `action` with `descriptor` as its working directory, and rethrows its exception. The
// process's working directory does not change. `path` is for error messages.
inline void run_in_directory(int descriptor, const std::filesystem::path& path,
                             const std::function<void()>& action) {
  std::exception_ptr failure;
  const auto record_failure = [&](const auto& step) {
    try {
      step();
    } catch (...) {
      failure = std::current_exception();
    }
  };
  const auto enter_and_run = [&] {
    if (::fchdir(descriptor) != 0) throw make_system_error(errno, "chdir to", path);
    action();
  };
  start_thread("ttl-path", [&] {
    record_failure([&] {
      if (::unshare(CLONE_FS) == 0) return enter_and_run();
      // The default seccomp filter of a container denies unshare.
      run_in_cloned_task([&] { record_failure(enter_and_run); });
    });
  }).join();
  if (failure) std::rethrow_exception(failure);
}

// An open directory, which a Directory shares with its Files. No member needs the path to resolve,
// so all work after a chroot or a change of user. Thread-safe.
class DirectoryHandle {
 public:
  DirectoryHandle(FileDescriptor descriptor, std::filesystem::path path)
      : descriptor_(std::move(descriptor)),
        path_(std::move(path)),
        traits_(get_file_system_traits(descriptor_.get(), path_)) {
    ::stat("/", &root_status_);
    had_absolute_path_ = resolve_absolute_path() == Resolution::same;
    had_name_in_parent_ = resolve_name_in_parent() == Resolution::same;
  }

  [[nodiscard]] int get_descriptor() const { return descriptor_.get(); }
  [[nodiscard]] const std::filesystem::path& get_path() const { return path_; }
  [[nodiscard]] const FileSystemTraits& get_traits() const { return traits_; }

  // Held while a file is replaced by a copy, since the threads would use one temporary name.
  [[nodiscard]] Mutex& get_replacement_mutex() const { return replacement_mutex_; }

  // A descriptor with its own offset and its own flock.
  [[nodiscard]] FileDescriptor reopen() const {
    FileDescriptor descriptor(::openat(descriptor_.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!descriptor.is_valid()) throw make_error("open", "");
    return descriptor;
  }

  [[nodiscard]] std::vector<std::string> list_names() const {
    FileDescriptor descriptor = reopen();
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(::fdopendir(descriptor.get()), ::closedir);
    if (!stream) throw make_system_error(errno, "list", path_);
    std::ignore = descriptor.release();
    std::vector<std::string> names;
    for (errno = 0; const dirent* entry = ::readdir(stream.get()); errno = 0) {
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
    }
    if (errno != 0) throw make_system_error(errno, "list", path_);
    return names;
  }

  // On failure the result is invalid, and errno is set.
  [[nodiscard]] FileDescriptor open_file(const std::string& name, int flags) const {
    return FileDescriptor(retry_lookup(
        name, [&] { return ::openat(descriptor_.get(), name.c_str(), flags | O_CLOEXEC); }));
  }

  // `name` must not exist. The umask applies to `mode`.
  [[nodiscard]] FileDescriptor create_file(const std::string& name, mode_t mode) const {
    occupy_standard_descriptors();
    FileDescriptor file(
        ::openat(descriptor_.get(), name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!file.is_valid()) throw make_error("create", name);
    return file;
  }

  // Returns nullopt if `name` does not exist. `flags` are passed to fstatat.
  [[nodiscard]] std::optional<struct stat> stat_file(const std::string& name, int flags = 0) const {
    struct stat status{};
    const auto lookup = [&] { return ::fstatat(descriptor_.get(), name.c_str(), &status, flags); };
    if (retry_lookup(name, lookup) == 0) return status;
    if (errno == ENOENT) return std::nullopt;
    throw make_error("stat", name);
  }

  [[nodiscard]] FileStatus to_file_status(const struct stat& status) const {
    const std::int64_t change_time =
        traits_.is_overlay ? status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec : 0;
    return {{status.st_dev, status.st_ino, change_time},
            status.st_nlink,
            static_cast<std::uint64_t>(status.st_size)};
  }

  // Returns true if `name` no longer exists. Otherwise sets errno.
  bool try_remove(const char* name) const noexcept {
    return ::unlinkat(descriptor_.get(), name, 0) == 0 || errno == ENOENT;
  }

  void rename(const std::string& from, const std::string& to) const {
    if (::renameat(descriptor_.get(), from.c_str(), descriptor_.get(), to.c_str()) != 0) {
      throw make_error("replace", to);
    }
  }

  void sync() const {
    if (TEMP_FAILURE_RETRY(::fsync(descriptor_.get())) != 0) throw make_error("sync", "");
  }

  // Calls `callback` with a path that resolves to the directory.
  void call_with_path(const PathCallback& callback) const {
    if (const auto link = find_proc_link(descriptor_.get())) return callback(*link);
    if (resolve_absolute_path() == Resolution::same) return callback(path_);
    run_in_directory(descriptor_.get(), path_, [&] { callback("."); });
  }

  // Throws Errc::directory_gone if the directory has been deleted or moved.
  void verify_location() const {
    Resolution resolution = had_absolute_path_ ? resolve_absolute_path() : Resolution::unknown;
    if (resolution == Resolution::unknown && had_name_in_parent_)
      resolution = resolve_name_in_parent();
    if (resolution == Resolution::same) return;
    if (resolution == Resolution::unknown && stat_descriptor(descriptor_.get(), path_).st_nlink > 0)
      return;
    throw Error(Errc::directory_gone,
                path_.string() + " was deleted or moved while the store was open; reopen it");
  }

  // Converts errno after `action` failed on the file `name`.
  [[nodiscard]] Error make_error(std::string_view action, std::string_view name) const {
    const int error_number = errno;
    if (error_number == ENOENT) verify_location();
    return make_system_error(error_number, action, path_ / name);
  }

 private:
  // Whether a path resolves to this directory.
  enum class Resolution : std::uint8_t { same, different, unknown };

  // A relative `path` starts at this directory.
  [[nodiscard]] Resolution resolve_path(const std::filesystem::path& path) const {
    struct stat opened{};
    struct stat named{};
    if (::fstat(descriptor_.get(), &opened) != 0 ||
        ::fstatat(descriptor_.get(), path.c_str(), &named, 0) != 0) {
      return errno == EACCES || errno == EPERM ? Resolution::unknown : Resolution::different;
    }
    return is_same_inode(opened, named) ? Resolution::same : Resolution::different;
  }

  [[nodiscard]] Resolution resolve_absolute_path() const {
    if (!path_.is_absolute()) return Resolution::unknown;
    const Resolution resolution = resolve_path(path_);
    if (resolution != Resolution::different) return resolution;
    struct stat root_status{};
    const bool has_same_root =
        ::stat("/", &root_status) == 0 && is_same_inode(root_status, root_status_);
    return has_same_root ? Resolution::different : Resolution::unknown;
  }

  [[nodiscard]] Resolution resolve_name_in_parent() const {
    // The process's root, and that of a detached mount, is its own parent.
    if (resolve_path("..") != Resolution::different) return Resolution::unknown;
    return resolve_path(".." / (path_.has_filename() ? path_ : path_.parent_path()).filename());
  }

  // On FUSE a cached lookup can fail while a rename replaces `name`. A listing takes the
  // directory's lock, which the rename holds, so it shows reliably whether `name` exists.
  template <class Lookup>
  int retry_lookup(const std::string& name, Lookup lookup) const {
    constexpr int kMaxAttemptCount = 100;  // A dangling symbolic link is listed too.
    for (int attempt = 1;; ++attempt) {
      const int result = lookup();
      if (result >= 0 || !traits_.is_fuse || (errno != ENOENT && errno != ESTALE)) return result;
      if (attempt == kMaxAttemptCount || !std::ranges::contains(list_names(), name)) {
        errno = ENOENT;
        return result;
      }
    }
  }

  FileDescriptor descriptor_;
  std::filesystem::path path_;
  FileSystemTraits traits_;
  mutable Mutex replacement_mutex_;

  // Recorded at construction.
  struct stat root_status_{};
  bool had_absolute_path_ = false;
  bool had_name_in_parent_ = false;
};

using DirectoryHandlePtr = std::shared_ptr<const DirectoryHandle>;

}  // namespace ttlstore
