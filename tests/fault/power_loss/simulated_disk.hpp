#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "platform/file_descriptor.hpp"
#include "support/deterministic.hpp"

namespace ttlstore::test {

// A real store directory, with a record of what has been synced. It compares actual file contents,
// so it observes writes through mappings and by LMDB. It interposes fsync and fdatasync, so only an
// actual call to one of those counts as a sync.
//
// Instances nest like scopes, and only the innermost intercepts syncs.
class SimulatedDisk {
 public:
  enum class Crash : std::uint8_t {
    kill,        // All data is kept, and unsynced data stays unsynced.
    power_loss,  // Each unsynced sector, size and directory operation may be lost.
  };

  // The directory does not exist yet.
  explicit SimulatedDisk(FileSystem kind);

  // Copies the state in which `crash` would leave `disk` now.
  SimulatedDisk(SimulatedDisk& disk, Crash crash, std::uint64_t seed);

  ~SimulatedDisk();

  [[nodiscard]] const fs::path& get_path() const { return path_; }

  // Creates the directory if it does not exist.
  [[nodiscard]] std::unique_ptr<Directory> open();

  // Marks all data as synced, as after complete writeback.
  void mark_all_synced();

  // Replaces the system call. Returns false if no SimulatedDisk exists.
  static bool intercept_sync(int descriptor);

  // Runs before each I/O step, and must not throw.
  std::function<void(const std::string& step)> on_step;

 private:
  struct Inode {
    FileDescriptor descriptor;  // Stays open after the file is unlinked.
    ino_t number;
    std::string synced_bytes{};
  };
  using Names = std::map<std::string, std::shared_ptr<Inode>>;

  // A removal has only `from`, a creation only `to`, and a rename both.
  struct NameChange {
    std::string from{};
    std::string to{};
    std::shared_ptr<Inode> inode{};
  };

  void run_step(const std::string& name);
  void sync_inode(ino_t number);
  void sync_names();
  [[nodiscard]] Names list_names() const;
  void record_name_changes();
  void copy_after_kill(const SimulatedDisk& disk);
  void copy_after_power_loss(const SimulatedDisk& disk, std::uint64_t seed);

  static inline std::recursive_mutex mutex_;
  static inline SimulatedDisk* innermost_ = nullptr;

  const TempDirectory parent_;
  const fs::path path_ = parent_.get_path() / "store";
  const FileSystem kind_;
  SimulatedDisk* outer_ = nullptr;
  bool is_parent_synced_ = false;
  bool names_are_stale_ = false;
  Names names_;
  Names synced_names_;
  std::vector<NameChange> unsynced_changes_;
};

}  // namespace ttlstore::test
