// The interface between the store and the file system. Tests wrap it to inject faults.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "platform/file_descriptor.hpp"
#include "platform/memory_mapping.hpp"

namespace ttlstore {

// The file that marks a directory as a store.
inline constexpr const char* kManifestName = "ttlstore.manifest";

enum class FileSystem : std::uint8_t {
  in_place,       // Allocated space stays reserved, so a mapped write cannot raise SIGBUS.
  copy_on_write,  // A mapped write can raise SIGBUS on a full disk.
  network,        // Or any other type that is not known to be local.
};

// Throws Errc::network_file_system if `kind` is FileSystem::network.
void require_local(FileSystem kind, const std::filesystem::path& path);

enum class Access : std::uint8_t { read, write };
enum class LockMode : std::uint8_t { shared, exclusive };

// A file is replaced by a copy when a writer breaks its hard links, or overlayfs copies it up.
// Existing mappings still show the original, so the copy is not modified for this long. A reader
// that has checked the FileIdentity within this time has therefore missed no write.
inline constexpr std::chrono::milliseconds kMappingLeaseTime{10};

// While the identity is unchanged, old and new mappings of a file name show the same pages.
struct FileIdentity {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::int64_t overlay_change_time = 0;  // Detects a copy-up. 0 if not on overlayfs.

  bool operator==(const FileIdentity&) const = default;
};

struct FileStatus {
  FileIdentity identity;
  std::uint64_t link_count = 0;
  std::uint64_t size = 0;
};

// For an API that takes no descriptor. The callback may run on another thread while the caller
// waits, and the path is valid only during the call.
using PathCallback = std::function<void(const std::filesystem::path&)>;

class File {
 public:
  static constexpr std::uint64_t kEndOfFile = INT64_MAX;

  virtual ~File() = default;

  // Extends the file to `size` bytes with zeros, and reserves their disk space.
  virtual void allocate(std::uint64_t size) = 0;
  virtual void truncate(std::uint64_t size) = 0;
  virtual void write(std::uint64_t offset, std::string_view bytes) = 0;

  // Writes the concatenation of `pieces`. An override does it with fewer system calls.
  using Pieces = std::array<std::string_view, 3>;
  virtual void write_pieces(std::uint64_t offset, const Pieces& pieces) {
    for (const std::string_view piece : pieces) {
      write(std::exchange(offset, offset + piece.size()), piece);
    }
  }

  // Asks a copy-on-write file system to overwrite this empty file's future blocks in place.
  virtual void disable_copy_on_write() noexcept = 0;

  // Also syncs mapped writes, but not the directory entry.
  virtual void sync() = 0;

  // Like sync(), but may leave out all except `bytes`, which start a mapping of this file.
  virtual void sync_mapped_prefix(std::string_view /*bytes*/) { sync(); }

  // Starts asynchronous writeback up to `end_offset`, so that a later sync() is shorter. May do
  // nothing.
  virtual void start_writeback(std::uint64_t end_offset) = 0;

  // Wakes a DirectoryWatcher, which a mapped write does not.
  virtual void touch() noexcept = 0;

  [[nodiscard]] virtual std::uint64_t size() const = 0;

  [[nodiscard]] virtual FileStatus get_status() const = 0;
  [[nodiscard]] virtual NativeHandle get_descriptor() const = 0;

  // For messages. After a chroot or a change of user it may not resolve.
  [[nodiscard]] virtual std::filesystem::path get_path() const = 0;

  // Calls `callback` with a path that resolves to this file, which must not be mapped yet.
  virtual void call_with_path(const PathCallback& callback) = 0;

  // If the file has other hard links, durably replaces it with a copy, to which this object then
  // refers, and returns true. After Errc::sync_failed the directory may hold either file.
  virtual bool break_hard_links() = 0;

  // On FileSystem::in_place, returns false if a mapped write may still need a new block and raise
  // SIGBUS, because a reflinked copy shares the old block.
  [[nodiscard]] virtual bool is_mapped_write_safe() const = 0;

  // Makes is_recyclable() false in every process, until this object and its mappings are gone.
  virtual void prevent_recycling() = 0;
  // Whether overwriting the file is unobservable, and faster than writing a new one: it has one
  // name, nobody has called prevent_recycling(), and its pages are cached and not shared.
  [[nodiscard]] virtual bool is_recyclable() const = 0;
  // Throws Errc::directory_gone if the file has been deleted.
  virtual void verify_linked() const = 0;

  // Maps the entire file. The mapping stays valid after this object is destroyed or the file
  // deleted.
  [[nodiscard]] virtual MemoryMapping map(Access access) const = 0;
};

struct FileEntry {
  std::string name;
  std::uint64_t size = 0;
  std::uint64_t allocated_bytes = 0;
};

// File names resolve in the directory that was opened, even if another one now has its path.
class Directory {
 public:
  virtual ~Directory() = default;

  [[nodiscard]] virtual const std::filesystem::path& get_path() const = 0;
  [[nodiscard]] virtual FileSystem get_file_system() const = 0;
  // Whether a copy of a file may share its blocks, which makes them copy-on-write.
  [[nodiscard]] virtual bool has_reflinks() const = 0;
  [[nodiscard]] virtual std::uint64_t get_free_bytes() const = 0;  // Of the file system.

  // Makes a system call only for the files whose name satisfies `matches`.
  using NameFilter = std::function<bool(const std::string&)>;
  [[nodiscard]] virtual std::vector<FileEntry> find_files(const NameFilter& matches) const = 0;
  [[nodiscard]] std::vector<FileEntry> list_files() const {
    return find_files([](const std::string&) { return true; });
  }

  // Opens another handle to this directory, with its own lock and no wrappers. Resolves no path.
  [[nodiscard]] virtual std::unique_ptr<Directory> reopen() const = 0;

  // Calls `callback` with a path that resolves to this directory.
  virtual void call_with_path(const PathCallback& callback) const = 0;

  // Returns nullopt if `name` does not exist.
  [[nodiscard]] virtual std::optional<FileStatus> find_status(const std::string& name) const = 0;

  // Returns null if `name` does not exist. Access::write requires the lock, and first replaces the
  // file with a copy if it has other hard links or only another user may write it.
  [[nodiscard]] virtual std::unique_ptr<File> open(const std::string& name, Access access) = 0;

  // Opens for writing a file that other processes have mapped, and so never replaces it.
  [[nodiscard]] virtual std::unique_ptr<File> open_in_place(const std::string& name) = 0;

  // Creates an empty file, whose mode derives from the directory's mode and the umask. An existing
  // file called `name` is unlinked, never reused.
  [[nodiscard]] virtual std::unique_ptr<File> create(const std::string& name) = 0;

  // Creates a private file on this file system, which is freed on close unless link() names it.
  [[nodiscard]] virtual std::unique_ptr<File> create_anonymous() = 0;

  // Links `file`, which must not change again, as `name`, replacing any file of that name. Syncs
  // the contents but not the directory entry. Copies if the file system has no hard links.
  virtual void link(const File& file, const std::string& name) = 0;

  // Succeeds if `name` does not exist.
  virtual void remove(const std::string& name) = 0;
  virtual void rename(const std::string& from, const std::string& to) = 0;

  // Makes all earlier creations, removals and renames durable across a power loss.
  virtual void sync() = 0;

  // Throws Errc::directory_gone if the directory has been deleted or moved.
  virtual void verify_location() const = 0;

  // An exclusive lock excludes other handles, in this process too. A forked child does not inherit
  // the lock. A failed conversion to the other mode releases it.
  [[nodiscard]] virtual bool try_lock(LockMode mode) = 0;
  virtual void unlock() = 0;

  // The id of the process that holds the lock, if the system reports it.
  [[nodiscard]] virtual std::optional<int> find_lock_holder() const = 0;
};

// With `create`, durably creates `path` and any missing parents, accessible only to this user.
[[nodiscard]] std::unique_ptr<Directory> open_directory(const std::filesystem::path& path,
                                                        bool create);

}  // namespace ttlstore
