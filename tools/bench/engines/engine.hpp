#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ttlstore/options.hpp>

namespace ttlstore::bench {

using GetResult = std::optional<std::string_view>;
using Values = std::vector<std::optional<std::string>>;

// A store under test. Failures throw.
class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  // Once this returns, the write survives a killed process.
  virtual void set(std::string_view key, std::string_view value, std::chrono::milliseconds ttl) = 0;

  // Returns a copy of the value if the key is present and not expired. The copy is in `value`,
  // unless the engine's API requires another buffer type, and is valid until the next get().
  [[nodiscard]] virtual GetResult get(std::string_view key, std::string& value) = 0;

  // `values` has one element for each key, and its buffers are reused across calls.
  virtual void get_many(std::span<const std::string_view> keys, Values& values) {
    read_each(keys, values, [this](auto key, auto& value) { return get(key, value); });
  }

  // Returns the handle for one thread. Called in thread order, before any thread starts.
  [[nodiscard]] virtual Engine& get_thread_handle(unsigned /*number*/) { return *this; }

  // Applies the writes of `body` through the engine's fastest bulk path. Never timed.
  virtual void run_bulk_load(const std::function<void()>& body) { body(); }

  // Removes all expired keys, if the engine supports it. May run concurrently with other calls.
  virtual void remove_expired() {}

  // Counts expired keys until they are removed. Returns std::nullopt if remove_expired() is a
  // no-op.
  [[nodiscard]] virtual std::optional<std::uint64_t> size() { return std::nullopt; }

  // The number of keys whose values are in process memory, if the engine reports it.
  [[nodiscard]] virtual std::optional<std::uint64_t> count_hot_keys() { return std::nullopt; }

  // Moves buffered and logged writes to the engine's main files.
  virtual void flush() {}

  // Must be the last call. Throws any error that the destructor would suppress.
  virtual void finish() {}

 protected:
  static GetResult make_result(bool is_found, const std::string& value) {
    return is_found ? GetResult(value) : std::nullopt;
  }

  template <class Get>
  static void read_each(std::span<const std::string_view> keys, Values& values, Get get_one) {
    for (std::size_t index = 0; index < keys.size(); ++index) {
      std::optional<std::string>& value = values[index];
      if (!get_one(keys[index], value ? *value : value.emplace())) value.reset();
    }
  }
};

// An engine that can evict keys to stay under a quota.
class EvictingEngine : public Engine {
 public:
  // Returns the total size of the stored keys and values. May be slow.
  [[nodiscard]] virtual std::uint64_t count_live_bytes() = 0;
};

struct EngineOptions {
  std::filesystem::path directory;  // Empty, or written by the same engine.
  std::uint64_t keys = 0;
  std::uint64_t max_memory = 0;
  std::uint64_t max_disk = unlimited;  // Only an EvictingEngine applies it.
  std::chrono::seconds max_ttl{};
  std::size_t value_size = 0;
  bool is_compressible = true;
  bool is_shared = false;      // Other processes open the directory too.
  Sync sync = Sync::everysec;  // A baseline engine syncs only under Sync::always.
};

std::unique_ptr<Engine> open_ttlstore(const EngineOptions& setup);
std::unique_ptr<Engine> open_ttlstore_c(const EngineOptions& setup);
std::unique_ptr<Engine> open_bare_lmdb(const EngineOptions& setup);
std::unique_ptr<Engine> open_indexed_lmdb(const EngineOptions& setup);
std::unique_ptr<Engine> open_rocksdb(const EngineOptions& setup);
std::unique_ptr<Engine> open_rocksdb_blobs(const EngineOptions& setup);
std::unique_ptr<Engine> open_sqlite(const EngineOptions& setup);
std::unique_ptr<Engine> open_tkrzw(const EngineOptions& setup);

// `setup.directory` is the path of a running server's Unix socket.
std::unique_ptr<Engine> connect_redis(const EngineOptions& setup);

// These require an empty directory.
std::unique_ptr<EvictingEngine> open_files(const EngineOptions& setup);
std::unique_ptr<EvictingEngine> open_rocksdb_fifo(const EngineOptions& setup);
std::unique_ptr<EvictingEngine> open_sqlite_lru(const EngineOptions& setup);

}  // namespace ttlstore::bench
