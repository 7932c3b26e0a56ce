#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ttlstore/commands.hpp>
#include <ttlstore/options.hpp>
#include <ttlstore/stats.hpp>
#include <ttlstore/stream.hpp>

namespace ttlstore {

namespace store {
Engine& get_engine(Store& store);
}

// The library's version, as MAJOR.MINOR.PATCH.
[[nodiscard]] std::string_view version();

// Commands that apply atomically. A batch reads its own writes, and reads the clock once.
class Batch final : public Commands {
 public:
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;

 private:
  friend class Store;
  Batch(store::Engine* engine, store::Transaction* transaction) : Commands(engine, transaction) {}
};

struct ScanPage {
  std::vector<std::string> keys;  // May be empty before the scan has ended.
  std::uint64_t cursor = 0;       // For the next call; 0 when the scan has ended.
};

struct KeyInfo {
  std::string_view key;
  std::size_t value_size = 0;
  std::optional<TimePoint> deadline{};
};

// Computes a value, or returns std::nullopt if none exists.
using Loader = std::function<std::optional<std::string>()>;

struct ComputeOptions {
  // The attributes of the stored result, as in SetOptions.
  std::string_view metadata{};
  std::vector<std::string> tags{};
  std::chrono::milliseconds stale_for{};

  // As in RFC 5861, a stale value is returned if the loader throws, or while another caller in any
  // process runs it.
  bool stale_if_error = false;
  bool stale_while_revalidate = false;

  Expiry absent_expiry = std::chrono::seconds(5);
};

// A movable, thread-safe handle to one directory, which any number of processes may read and write.
// In a forked child it opens the store again at its first call, and does not affect the parent's.
class Store final : public Commands {
 public:
  [[nodiscard]] static Store open(const std::filesystem::path& directory,
                                  const Options& options = {});

  // Internal. Lets the library and its tests supply an engine with a custom directory.
  explicit Store(std::unique_ptr<store::Engine> engine);

  Store(Store&& other) noexcept;
  Store& operator=(Store&& other) noexcept;

  // Closes the store, ignoring any error.
  ~Store();

  // Reads `keys` atomically, and returns their values in the same order.
  [[nodiscard]] std::vector<std::optional<std::string>> get_many(
      std::span<const std::string_view> keys);
  [[nodiscard]] std::vector<std::optional<std::string>> get_many(std::span<const std::string> keys);
  [[nodiscard]] std::vector<std::optional<std::string>> get_many(
      std::initializer_list<std::string_view> keys);

  // Like get(), but avoids the copy where it can.
  [[nodiscard]] std::optional<ValueView> get_view(std::string_view key);

  // Opens the key's current value for reading in ranges. Returns nullopt on a miss.
  [[nodiscard]] std::optional<ValueReader> open_reader(std::string_view key,
                                                       Stale stale = Stale::exclude);

  // Starts a value of up to max_streamed_value_size and half of `max_disk`. With its `size`, one
  // that is too large is rejected before it evicts anything, and any other length is an error.
  [[nodiscard]] ValueWriter open_writer(std::string_view key, Expiry expiry = never,
                                        std::optional<std::uint64_t> size = std::nullopt);

  // Returns the key's value, calling `loader` on a miss. The loader runs on the calling thread with
  // no lock held, and concurrent callers for the key share its result or exception. Callers in
  // other processes wait too, and one of them takes over if it throws or its process dies. The
  // result is stored with `expiry`, unless the key was set or erased since the loader started. A
  // std::nullopt result erases a stale key, and is cached for `absent_expiry` in this handle only.
  std::optional<std::string> get_or_compute(std::string_view key, const Loader& loader,
                                            Expiry expiry = never,
                                            Expiry absent_expiry = std::chrono::seconds(5));
  std::optional<std::string> get_or_compute(std::string_view key, const Loader& loader,
                                            Expiry expiry, const ComputeOptions& options);

  // Runs `body` once while blocking all other callers, so keep it short. Then applies all of its
  // writes, or none if it throws. Calling the store itself from `body` throws.
  void batch(const std::function<void(Batch&)>& body);

  // Examines about `count` keys from `cursor`, which starts at 0, and returns those that match
  // Redis's glob `pattern`. A key that is present throughout a scan is returned exactly once.
  // Cursors stay valid across restarts.
  [[nodiscard]] ScanPage scan(std::uint64_t cursor, std::string_view pattern = "*",
                              std::size_t count = 256);

  // Calls `visitor` for every key with no lock held, without reading values or counting an access.
  // If `sample` is below size(), visits an unbiased sample of about that many keys.
  void inspect(const std::function<void(const KeyInfo&)>& visitor,
               std::uint64_t sample = unlimited);

  // Erases the keys that match a glob pattern, in small batches, and returns their count.
  std::uint64_t erase_matching(std::string_view pattern);

  // Like Redis's DBSIZE, it counts an expired or stale key until that is removed.
  [[nodiscard]] std::uint64_t size();

  // Erases every key. Within seconds no file contains their values, including the retained log.
  void clear();

  // Makes all previous writes durable against power loss.
  void sync();

  // Stores the quotas and the policy in the directory, and returns after evicting down to them, as
  // far as the policy allows. A read-only handle can change only `max_memory`.
  void set_limits(const Limits& limits);

  // The next three run automatically; these calls run them synchronously. This one moves all
  // changes from the log to the cold tier.
  void checkpoint();
  // Removes all expired keys, and returns their count.
  std::uint64_t remove_expired();
  // Removes expired keys, and returns all reclaimable space to the file system, including retained
  // log. Afterwards no file holds any part of an entry removed or overwritten before the call.
  void compact();

  // Makes a replica a primary, which accepts writes and expires keys. False if already a primary.
  bool promote();

  [[nodiscard]] Stats stats();

  // One entry for each writable handle that has the store open, in any process.
  [[nodiscard]] std::vector<ProcessInfo> list_processes();

  // Newest first.
  [[nodiscard]] std::vector<SlowCall> slowlog();

  // Syncs, and releases the directory even if that throws. Later calls throw Errc::closed, but
  // closing again does nothing.
  void close();

 private:
  friend class store::Engine;
  friend store::Engine& store::get_engine(Store& store);
  explicit Store(store::Engine& borrowed);

  std::unique_ptr<store::Engine> owned_;  // Null in the handle passed to a listener.
};

}  // namespace ttlstore
