#pragma once

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <thread>

#include <ttlstore/options.hpp>

#include "base/blocking.hpp"
#include "base/error.hpp"
#include "base/scope_exit.hpp"
#include "platform/entropy.hpp"
#include "platform/fork.hpp"
#include "platform/linux/directory_handle.hpp"
#include "platform/linux/permissions.hpp"

namespace ttlstore {

// Decides which process may use the temporary name of a copy that replaces a file. Each takes a
// shared lock and then looks for another, so at most one finds none, and none waits.
class ReplacementLock {
 public:
  static constexpr const char* kFileName = "ttlstore.replacement";

  // The caller holds the directory's replacement mutex.
  explicit ReplacementLock(const DirectoryHandle& directory)
      : directory_(directory), descriptor_([&] { return directory.reopen().release(); }) {}
  ~ReplacementLock() { unlock_bytes(descriptor_.get(), kOffset, 1); }

  // Returns false if another process may be using kFileName. Otherwise deletes any copy that a
  // killed process has left there.
  bool try_claim_name() {
    const bool is_locked = lock_byte(descriptor_.get(), kOffset);
    // Processes do not share a store on a file system that lacks these locks.
    const std::optional<bool> is_contended = is_byte_locked(descriptor_.get(), kOffset);
    if (is_contended.has_value() && (*is_contended || !is_locked)) return false;
    directory_.try_remove(kFileName);
    return true;
  }

 private:
  static constexpr std::uint64_t kOffset = std::uint64_t{3} << 61;  // Above every liveness lock.

  const DirectoryHandle& directory_;
  ParentOnlyDescriptor descriptor_;
};

class PosixFile final : public File {
 public:
  static std::string make_temporary_name() { return std::to_string(generate_random_id()) + ".tmp"; }

  // `name` is empty for an anonymous file.
  PosixFile(DirectoryHandlePtr directory, FileDescriptor descriptor, std::string name)
      : directory_(std::move(directory)),
        descriptor_(std::move(descriptor)),
        name_(std::move(name)),
        path_(directory_->get_path() / (name_.empty() ? "(staging file)" : name_)) {}

  void allocate(std::uint64_t size) override {
    const std::uint64_t start = this->size();
    if (size <= start) return;
    int error_number = EINTR;
    while (error_number == EINTR) {
      error_number = ::posix_fallocate(descriptor_.get(), static_cast<off_t>(start),
                                       static_cast<off_t>(size - start));
    }
    if (error_number != 0) throw make_system_error(error_number, "allocate space for", path_);
  }

  void truncate(std::uint64_t size) override {
    check_result(TEMP_FAILURE_RETRY(::ftruncate(descriptor_.get(), static_cast<off_t>(size))),
                 "truncate");
  }

  void write(std::uint64_t offset, std::string_view bytes) override {
    while (!bytes.empty()) {
      const ssize_t written = TEMP_FAILURE_RETRY(
          ::pwrite(descriptor_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)));
      check_write(written);
      bytes.remove_prefix(written);
      offset += written;
    }
  }

  void write_pieces(std::uint64_t offset, const Pieces& pieces) override {
    std::array<iovec, std::tuple_size_v<Pieces>> vectors{};
    std::ranges::transform(pieces, vectors.begin(), [](std::string_view piece) {
      return iovec{const_cast<char*>(piece.data()), piece.size()};
    });
    const ssize_t result = TEMP_FAILURE_RETRY(
        ::pwritev(descriptor_.get(), vectors.data(), vectors.size(), static_cast<off_t>(offset)));
    check_write(result);
    // Completes a short write.
    const std::uint64_t written_end = offset + result;
    for (const std::string_view piece : pieces) {
      const std::uint64_t start = std::clamp(written_end, offset, offset + piece.size());
      write(start, piece.substr(start - offset));
      offset += piece.size();
    }
  }

  void disable_copy_on_write() noexcept override {
    int flags = 0;
    if (::ioctl(descriptor_.get(), FS_IOC_GETFLAGS, &flags) != 0) return;
    flags |= FS_NOCOW_FL;
    ::ioctl(descriptor_.get(), FS_IOC_SETFLAGS, &flags);
  }

  void sync() override {
    notify_blocking();
    check_result(TEMP_FAILURE_RETRY(::fdatasync(descriptor_.get())), "sync");
  }

  // Linux has no other call for an fdatasync of a range.
  void sync_mapped_prefix(std::string_view bytes) override {
    notify_blocking();
    check_result(
        TEMP_FAILURE_RETRY(::msync(const_cast<char*>(bytes.data()), bytes.size(), MS_SYNC)),
        "sync");
  }

  // Without the SYNC_FILE_RANGE_WAIT_* flags, a write error is left for sync() to report.
  void start_writeback(std::uint64_t end_offset) override {
    ::sync_file_range(descriptor_.get(), 0, static_cast<off_t>(end_offset), SYNC_FILE_RANGE_WRITE);
  }

  void touch() noexcept override { ::futimens(descriptor_.get(), nullptr); }

  [[nodiscard]] std::uint64_t size() const override { return read_stat().st_size; }

  [[nodiscard]] FileStatus get_status() const override {
    return directory_->to_file_status(read_stat());
  }

  [[nodiscard]] int get_descriptor() const override { return descriptor_.get(); }

  [[nodiscard]] std::filesystem::path get_path() const override { return path_; }

  void call_with_path(const PathCallback& callback) override {
    if (const auto link = find_proc_link(descriptor_.get())) return callback(*link);
    const auto call_with_name = [&](const std::string& name) {
      directory_->call_with_path(
          [&](const std::filesystem::path& parent) { callback(parent / name); });
    };
    if (!name_.empty()) {
      verify_linked();
      return call_with_name(name_);
    }
    const std::string name = make_temporary_name();
    const ScopeExit remove_name([&] { directory_->try_remove(name.c_str()); });
    PosixFile copy(directory_, directory_->create_file(name, kPrivateMode), name);
    copy.write(0, map(Access::read).view());
    call_with_name(name);
    adopt_descriptor(copy);
  }

  bool break_hard_links() override {
    if (name_.empty() || read_stat().st_nlink <= 1) return false;
    replace_with_copy();
    return true;
  }

  // The free space is a margin for a reflink that is created before the next call.
  [[nodiscard]] bool is_mapped_write_safe() const override {
    return !directory_->get_traits().has_reflinks ||
           (query_free_bytes(descriptor_.get()) >= 32_MiB &&
            !has_shared_extents(descriptor_.get()));
  }

  // A mapping keeps its open file description, and so this lock.
  void prevent_recycling() override {
    if (!lock_byte(descriptor_.get(), 0) && errno == ENOLCK)
      throw make_system_error(ENOMEM, "lock", path_);
  }

  // On overlayfs a mapping keeps only the underlying file, not the one that was locked. Part of a
  // page that is not cached would have to be read before it is overwritten.
  [[nodiscard]] bool is_recyclable() const override {
    const FileSystemTraits& traits = directory_->get_traits();
    return traits.kind == FileSystem::in_place && !traits.is_overlay && read_stat().st_nlink == 1 &&
           !is_byte_locked(descriptor_.get(), 0).value_or(true) && is_mapped_write_safe() &&
           map(Access::read).is_cached();
  }

  void verify_linked() const override {
    if (read_stat().st_nlink > 0) return;
    throw Error(
        Errc::directory_gone,
        path_.string() + " was deleted while the store was open; to empty a store, clear it");
  }

  [[nodiscard]] MemoryMapping map(Access access) const override {
    return MemoryMapping::map_file(descriptor_.get(), size(), access == Access::write, path_);
  }

  void replace_with_copy() {
    const ScopedLock lock(directory_->get_replacement_mutex());
    ReplacementLock name_lock(*directory_);
    const std::string name = name_lock.try_claim_name() ? std::string(ReplacementLock::kFileName)
                                                        : make_temporary_name();
    const ScopeExit remove_copy([&] { directory_->try_remove(name.c_str()); });
    PosixFile copy(directory_, directory_->create_file(name, kPrivateMode), name);
    copy_permissions(read_stat(), copy.get_descriptor(), copy.path_);
    const MemoryMapping contents = map(Access::read);
    copy.allocate(contents.size());
    // The allocation has zeroed the rest.
    copy.write(0, contents.view().substr(0, contents.view().find_last_not_of('\0') + 1));
    copy.sync();
    directory_->rename(name, name_);
    try {
      adopt_descriptor(copy);
      directory_->sync();
    } catch (const Error& error) {
      throw make_sync_error(error);
    }
    std::this_thread::sleep_for(kMappingLeaseTime);
  }

 private:
  void check_result(ssize_t result, const char* action) const {
    if (result < 0) throw make_system_error(errno, action, path_);
  }

  // A full btrfs can fail a blocking write to preallocated space with EAGAIN.
  void check_write(ssize_t result) const {
    if (result < 0) throw make_system_error(errno == EAGAIN ? ENOSPC : errno, "write", path_);
  }

  // The descriptor keeps its number, which other threads may be using.
  void adopt_descriptor(const PosixFile& source) {
    check_result(TEMP_FAILURE_RETRY(::dup3(source.descriptor_.get(), descriptor_.get(), O_CLOEXEC)),
                 "reopen");
  }

  [[nodiscard]] struct stat read_stat() const { return stat_descriptor(descriptor_.get(), path_); }

  DirectoryHandlePtr directory_;
  FileDescriptor descriptor_;
  CloseOnFork close_on_fork_{descriptor_};
  std::string name_;
  std::filesystem::path path_;
};

}  // namespace ttlstore
