#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "support/fixture.hpp"

namespace ttlstore::test {

// Moves the calling thread to a new mount namespace, once. Throws without CAP_SYS_ADMIN.
void enter_private_mount_namespace();

// A small, real file system for one test. It is mounted in a private namespace, so it is unmounted
// even if the test is killed. Only this thread and its later threads and children can see it.
//
//   if (const auto reason = MountedDisk::get_skip_reason("xfs")) GTEST_SKIP() << *reason;
//   MountedDisk disk("xfs", 32_MiB);
class MountedDisk {
 public:
  // Why this machine cannot mount a `type`, if it cannot: "ext4", "xfs", "btrfs" or "tmpfs".
  [[nodiscard]] static std::optional<std::string> get_skip_reason(const std::string& type);

  // Mounts an empty file system of at least 300 MiB for XFS, and 16 MiB for btrfs. The image is
  // sparse, so filling `host`, which stores it, makes writes to this disk fail.
  MountedDisk(const std::string& type, std::uint64_t bytes, const MountedDisk* host = nullptr);

  // Mounts the state of an idle ext4 `disk` after a power loss now: data that is only in the page
  // cache is lost.
  struct AfterPowerLoss {
    const MountedDisk& disk;
  };
  explicit MountedDisk(AfterPowerLoss power_loss);

  ~MountedDisk();

  [[nodiscard]] const fs::path& get_path() const { return path_; }

  // Allocates all free space except about `free_bytes`, until release_space().
  void fill(std::uint64_t free_bytes = 0) const;
  void release_space() const;

 private:
  void mount_image(const std::string& type) const;

  TempDirectory scratch_;
  fs::path image_ = scratch_.get_path() / "image";
  fs::path path_ = scratch_.get_path() / "disk";
};

}  // namespace ttlstore::test
