#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <ttlstore/ttlstore.hpp>

#include "support/hooked_directory.hpp"

namespace ttlstore::test {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

inline constexpr TimePoint kStartTime{1'800'000'000'000ms};
inline constexpr std::uint64_t kHashSeed = 7;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

class ManualClock final : public Clock {
 public:
  [[nodiscard]] TimePoint now() const noexcept override { return now_; }
  void set(TimePoint time) { now_ = time; }
  void advance(std::chrono::milliseconds step) { now_ = now() + step; }

 private:
  std::atomic<TimePoint> now_ = kStartTime;
};

// A directory that the destructor deletes. It is on tmpfs, where syncs are fast, unless `on_disk`.
class TempDirectory {
 public:
  explicit TempDirectory(bool on_disk = false);
  ~TempDirectory();

  [[nodiscard]] const fs::path& get_path() const { return path_; }

 private:
  fs::path path_;
};

// Opens stores with a manual clock, a fixed hash seed and file system hooks. They run no expiry
// thread unless a test sets `background_expiry`.
class StoreTest : public ::testing::Test {
 protected:
  [[nodiscard]] Store open(Options options = {}) { return open_at(dir, std::move(options)); }
  [[nodiscard]] Store open_at(const fs::path& path, Options options = {});

  // Copies `dir` as SIGKILL would leave it now. No other thread may be writing to it.
  [[nodiscard]] fs::path copy_crash_image();

  // The files in `dir` with this `extension`, sorted by name and therefore oldest first.
  [[nodiscard]] std::vector<fs::path> find_files(std::string_view extension) const;

  // The log as lines like "SET k" and "DEL k expired-lazy".
  [[nodiscard]] std::vector<std::string> read_log_lines(
      std::optional<std::uint64_t> from = {}) const;

  TempDirectory temp_dir;
  fs::path dir = temp_dir.get_path() / "store";
  std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();
  std::shared_ptr<Hooks> hooks = std::make_shared<Hooks>();
  bool background_expiry = false;

 private:
  int copy_count_ = 0;
};

[[nodiscard]] std::string make_key(std::uint64_t number);

// Incompressible, and different for each seed.
[[nodiscard]] std::string make_random_bytes(std::uint64_t seed, std::size_t size);

// Sets make_key(n) to make_random_bytes(n, value_size), for each n below `count`.
void fill_store(Store& store, std::uint64_t count, std::size_t value_size, Expiry expiry = never);
void expect_filled(Store& store, std::uint64_t count, std::size_t value_size);

// Every key that a scan returns, sorted.
[[nodiscard]] std::vector<std::string> scan_all(Store& store, std::string_view pattern = "*",
                                                std::size_t count = 100);

// Two keys with the same partition and hash under kHashSeed.
[[nodiscard]] const std::pair<std::string, std::string>& get_colliding_keys();

[[nodiscard]] std::string read_file(const fs::path& path);
void overwrite_bytes(const fs::path& path, std::uint64_t offset, std::string_view bytes);

// Inverts the byte at `offset`. Writing a constant could change nothing, since ids are random.
void flip_byte(const fs::path& path, std::uint64_t offset);

// TTLSTORE_MODEL_SEEDS, by which a seeded test multiplies its seeds, or 1.
[[nodiscard]] int get_seed_multiplier();

// Polls until `condition` is true. Returns false after a timeout of one minute.
[[nodiscard]] bool wait_until(const std::function<bool()>& condition);

// Whether `action` throws an Error with this code and with `text` in its message.
[[nodiscard]] ::testing::AssertionResult throws_error(const std::function<void()>& action,
                                                      std::error_code code, std::string_view text);

#define EXPECT_ERROR(expression, code, text) \
  EXPECT_TRUE(::ttlstore::test::throws_error([&] { static_cast<void>(expression); }, code, text))

}  // namespace ttlstore::test
