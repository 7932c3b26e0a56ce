#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>

#include <ttlstore/snapshot.hpp>
#include <ttlstore/store.hpp>

namespace ttlstore {

enum class LoadMode : std::uint8_t {
  merge,          // Entries overwrite existing keys. Each entry is atomic.
  keep_existing,  // Like `merge`, but existing keys are left unchanged.
  replace,        // The entries replace the store's contents atomically.
};

struct LoadOptions {
  LoadMode mode = LoadMode::merge;
  std::string match = "*";  // Redis's glob pattern.

  // Only counts, without writing or evicting.
  bool dry_run = false;

  Progress on_progress{};  // During commit().
};

// A duplicate key counts once, except in `unmatched`. If the input exceeds a third of max_disk, or
// max_keys, an entry that had expired or was evicted before its key recurred counts too.
struct LoadResult {
  std::uint64_t loaded = 0;
  std::uint64_t expired = 0;  // An expired entry is skipped, and erases nothing.
  std::uint64_t unmatched = 0;
  std::uint64_t existing = 0;  // Skipped by LoadMode::keep_existing.
  std::uint64_t evicted = 0;   // Existing or loaded keys evicted to stay within the quotas.
};

// Buffers entries and changes the target only in commit(), so invalid input changes nothing. The
// buffer is in anonymous files on the target's file system, which are private and deleted when the
// process exits. They take at most about max_disk, in addition to the target's own files, for input
// of any size. Not thread-safe.
class Load {
 public:
  // `target` must outlive this object.
  explicit Load(Store& target, LoadOptions options = {});

  // Other writers may use the store meanwhile. commit() opens or creates it with `store_options`,
  // and closes it again. A new store inherits each quota, the policy, log_retention and purge_after
  // that `store_options` leaves unset from the first snapshot added.
  Load(const std::filesystem::path& directory, Options store_options, LoadOptions options = {});

  Load(Load&&) noexcept;
  Load& operator=(Load&&) noexcept;
  ~Load();

  // A later entry replaces an earlier one with the same key. Throws Errc::too_large above
  // max_value_size; a snapshot can hold larger values.
  void add(const Entry& entry);

  // Adds every entry of a snapshot, reading `in` to its end. Throws Errc::bad_input or
  // Errc::newer_format, after which the load cannot be committed.
  SnapshotInfo add_snapshot(std::istream& in);

  // Opens an empty store in anonymous files, for replaying a command log. It has no quotas, and its
  // clock is fixed at 0, so no key expires. Read the result with Snapshot::take().
  [[nodiscard]] Store open_scratch();

  // The latest deadline of the added entries that match, where no deadline counts as
  // TimePoint::max(), or std::nullopt if none matches. Past that time commit() loads no key.
  [[nodiscard]] std::optional<TimePoint> get_latest_deadline() const;

  // Checks deadlines against the target's clock, and returns after syncing. Call at most once.
  LoadResult commit();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

inline LoadResult load(Store& target, std::istream& snapshot, LoadOptions options = {}) {
  Load loader(target, std::move(options));
  loader.add_snapshot(snapshot);
  return loader.commit();
}

}  // namespace ttlstore
