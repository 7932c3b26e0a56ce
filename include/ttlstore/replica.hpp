#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string_view>

#include <ttlstore/snapshot.hpp>
#include <ttlstore/store.hpp>

namespace ttlstore {

struct FollowEvent {
  enum class Kind : std::uint8_t {
    resuming,   // Resuming from the source's log.
    seeding,    // Full resync from a snapshot. The old data stays readable meanwhile.
    seeded,     // The full resync is complete. Changes from the log follow.
    caught_up,  // For the first time, or again after a full resync or a stall.
    stalled,    // At a quota or on a full disk. Retries every second.
  };

  Kind kind;
  std::uint64_t sequence = 0;  // The replica's sequence number.
  std::string_view reason{};   // For `seeding` and `stalled`.
};

struct FollowOptions {
  // Syncs and returns on reaching the source's position at the time of the call. A stall throws.
  bool once = false;

  // Discards the replica's contents where following would throw Errc::diverged at the start.
  bool reseed = false;

  std::function<void(const FollowEvent&)> on_event{};

  // Counts keys during a full resync, and changes while catching up.
  Progress on_progress{};
};

// A store that only applies another store's changes. It hides expired keys by its own clock, but
// removes a key only on the source's DEL, and stalls at a quota instead of evicting. Its position
// is as durable as its data. Not thread-safe, except for store() and stop().
//
// An operation that would lose data that only this store has throws Errc::diverged with the cause.
class Replica {
 public:
  // Excludes all other writers, and throws Errc::locked if one has the store open. A primary keeps
  // its role, keys and limits until a source is accepted.
  [[nodiscard]] static Replica open(const std::filesystem::path& directory,
                                    const Options& options = {});

  // Internal. Lets the library and its tests supply an engine with a custom directory.
  explicit Replica(std::unique_ptr<store::Engine> engine);

  Replica(Replica&&) noexcept;
  Replica& operator=(Replica&&) noexcept;
  ~Replica();

  // For reads, limits, sync(), close() and promote(). Writes throw Errc::replica.
  [[nodiscard]] Store& store();

  // Returns the position at which to open a Feed for this replica.
  [[nodiscard]] Position position();

  // Follows the store in `source` until stop(): from its log if that contains position(), and
  // otherwise by a full resync. Throws Errc::log_trimmed instead of resyncing repeatedly.
  void follow(const std::filesystem::path& source, const FollowOptions& options = {});

  // Cancels all current and future follow() calls. Thread-safe and async-signal-safe.
  void stop() noexcept;

  // seed() and apply() support a custom transport.

  // Full resync: verifies a snapshot taken with `for_replica`, and then replaces the contents with
  // it. With `reseed`, does so even if that loses data.
  void seed(std::istream& snapshot, bool reseed = false);

  // Applies a chunk from Feed::next_chunk(), skipping duplicate changes, and returns the number
  // applied. Throws Errc::bad_input if the chunk is corrupt, Errc::out_of_order if earlier chunks
  // are missing, and Errc::full at a quota, after applying the batches that fit. The pieces of
  // a large value last only as long as this object: after reopening, resume from position().
  std::uint64_t apply(std::string_view chunk);

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace ttlstore
