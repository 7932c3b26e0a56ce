#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <ttlstore/change.hpp>
#include <ttlstore/store.hpp>

namespace ttlstore {

class Snapshot;

namespace snapshot {
class SnapshotScanner;
SnapshotScanner& get_scanner(Snapshot& snapshot);
}  // namespace snapshot

struct Entry {
  std::string_view key;
  std::string_view value;
  std::optional<TimePoint> deadline{};
  std::string_view metadata{};  // These three are as in SetOptions.
  std::vector<std::string> tags{};
  std::chrono::milliseconds stale_for{};
};

// Called periodically on the caller's thread with the number of keys processed out of `total`. An
// exception from it aborts the operation.
using Progress = std::function<void(std::uint64_t done, std::uint64_t total)>;

struct SnapshotOptions {
  std::string match = "*";  // Redis's glob pattern.

  // Includes expired keys that are not yet removed. A replica needs them, because a later change
  // may extend a deadline. Cannot be combined with `match`.
  bool for_replica = false;

  Progress on_progress{};

  // If null, the store's clock, or the system clock when only a directory is given.
  std::shared_ptr<const Clock> clock{};
};

// The metadata of a snapshot.
struct SnapshotInfo {
  Position position;
  TimePoint taken_at{};  // All deadlines are compared with this time.
};

struct DumpResult {
  std::uint64_t dumped = 0;
  std::uint64_t expired = 0;
  std::uint64_t unmatched = 0;
};

// A store's contents at one sequence number. Taking and reading a snapshot blocks no writer in any
// process. Not thread-safe.
//
// It pins files that the writer has since deleted. If disk space runs low it releases them, even
// while its reader is stalled, and the read throws Errc::yielded.
class Snapshot {
 public:
  [[nodiscard]] static Snapshot take(const std::filesystem::path& directory,
                                     SnapshotOptions options = {});
  [[nodiscard]] static Snapshot take(Store& store, SnapshotOptions options = {});

  Snapshot(Snapshot&&) noexcept;
  Snapshot& operator=(Snapshot&&) noexcept;
  ~Snapshot();

  [[nodiscard]] SnapshotInfo info() const;

  // Counts expired and unmatched keys too.
  [[nodiscard]] std::uint64_t size() const;

  // Either of the next two functions consumes the snapshot.

  // Calls `visitor` once for each entry, in unspecified order. The entry is valid during the call.
  // Stale keys count as expired here, though write() includes them.
  // A value above max_value_size is a mapping of an anonymous file in the temporary directory.
  DumpResult for_each(const std::function<void(const Entry&)>& visitor);

  // Writes the snapshot format and flushes `out`. Throws if the stream fails. Large values are
  // streamed, so its memory does not grow with them.
  DumpResult write(std::ostream& out);

  struct State;

 private:
  friend snapshot::SnapshotScanner& snapshot::get_scanner(Snapshot& snapshot);

  explicit Snapshot(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Every stream in the snapshot format starts with these bytes.
inline constexpr std::string_view snapshot_magic = "\x89ttlsnap";

inline DumpResult dump(Store& store, std::ostream& out, SnapshotOptions options = {}) {
  return Snapshot::take(store, std::move(options)).write(out);
}

}  // namespace ttlstore
