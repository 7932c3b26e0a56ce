#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include <ttlstore/change.hpp>

namespace ttlstore {

// Reads a store's log in order, with or without a running writer. Not thread-safe, except for
// interrupt().
//
// Every read throws Errc::log_trimmed if the log no longer contains the next change. A large load
// or a repair also resets the log.
class Feed {
 public:
  // Starts at sequence number `from`, or at the oldest change that the log still holds.
  [[nodiscard]] static Feed open(const std::filesystem::path& directory,
                                 std::optional<std::uint64_t> from = std::nullopt);

  // Starts after a position from a feed, a snapshot or a replica. Throws Errc::diverged if `after`
  // belongs to another store or is not in this store's history.
  [[nodiscard]] static Feed open(const std::filesystem::path& directory, const Position& after);

  Feed(Feed&&) noexcept;
  Feed& operator=(Feed&&) noexcept;
  ~Feed();

  // Returns the next change, or nullopt at the end of the log. Valid until the next read. A value
  // above max_value_size is a mapping: of its blob file, or if it is stored compressed, of an
  // anonymous file in the temporary directory.
  [[nodiscard]] std::optional<Change> next();

  // Returns the next changes encoded for Replica::apply(), valid until the next read: complete
  // batches, up to `max_bytes` unless one batch is larger. Returns nullopt if there is nothing to
  // report. A chunk without changes reports that the source has synced, or has a piece of a
  // value above 4 MiB. The pieces precede the value's batch, and position() stays before it.
  [[nodiscard]] std::optional<std::string_view> next_chunk(std::size_t max_bytes = 256 << 10);

  // Blocks until there is data to read. Returns false on timeout, or after interrupt().
  bool wait(std::chrono::milliseconds timeout = std::chrono::milliseconds::max());

  // Cancels all current and future wait() calls. Thread-safe and async-signal-safe.
  void interrupt() noexcept;

  // Returns the position after the last completely read batch.
  [[nodiscard]] Position position() const;

  struct State;

 private:
  explicit Feed(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace ttlstore
