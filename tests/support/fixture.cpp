#include "support/fixture.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <thread>
#include <unordered_map>

#include "engine/engine.hpp"
#include "engine/option_validation.hpp"

namespace ttlstore::test {

TempDirectory::TempDirectory(bool on_disk) {
  std::error_code error;
  const bool has_space = fs::space("/dev/shm", error).available >= 2_GiB && !error;
  const fs::path parent = on_disk || !has_space ? fs::temp_directory_path() : "/dev/shm";
  std::string name = parent / "ttlstore-test-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category());
  path_ = name;
}

TempDirectory::~TempDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

Store StoreTest::open_at(const fs::path& path, Options options) {
  options.clock = clock;
  store::validate(options);
  return Store(std::make_unique<store::Engine>(
      wrap_with_hooks(open_directory(path, !options.read_only), hooks), options,
      store::InternalOptions{kHashSeed, background_expiry}));
}

fs::path StoreTest::copy_crash_image() {
  fs::path copy = temp_dir.get_path() / ("copy" + std::to_string(++copy_count_));
  fs::copy(dir, copy);
  return copy;
}

std::vector<fs::path> StoreTest::find_files(std::string_view extension) const {
  std::vector<fs::path> paths;
  for (const fs::path& path : fs::directory_iterator(dir)) {
    if (path.extension() == extension) paths.push_back(path);
  }
  std::ranges::sort(paths);
  return paths;
}

std::vector<std::string> StoreTest::read_log_lines(std::optional<std::uint64_t> from) const {
  std::vector<std::string> lines;
  Feed feed = Feed::open(dir, from);
  while (const std::optional<Change> change = feed.next()) {
    std::string& line = lines.emplace_back(to_string(change->op));
    if (change->op != Op::clear) line.append(" ").append(change->key);
    if (change->op == Op::del) line.append(" ").append(to_string(change->cause));
  }
  return lines;
}

std::string make_key(std::uint64_t number) { return "key:" + std::to_string(number); }

std::string make_random_bytes(std::uint64_t seed, std::size_t size) {
  std::string bytes(round_up(size, 8), '\0');
  Random random(mix64(seed));
  char* const data = bytes.data();
  for (std::size_t offset = 0; offset < size; offset += 8)
    encode_fixed(data + offset, random.next());
  bytes.resize(size);
  return bytes;
}

void fill_store(Store& store, std::uint64_t count, std::size_t value_size, Expiry expiry) {
  for (std::uint64_t number = 0; number < count; ++number) {
    store.set(make_key(number), make_random_bytes(number, value_size), expiry);
  }
}

void expect_filled(Store& store, std::uint64_t count, std::size_t value_size) {
  for (std::uint64_t number = 0; number < count; ++number) {
    ASSERT_TRUE(store.get(make_key(number)) == make_random_bytes(number, value_size)) << number;
  }
}

std::vector<std::string> scan_all(Store& store, std::string_view pattern, std::size_t count) {
  std::vector<std::string> keys;
  ScanPage page;
  do {
    page = store.scan(page.cursor, pattern, count);
    keys.insert(keys.end(), page.keys.begin(), page.keys.end());
  } while (page.cursor != 0);
  std::ranges::sort(keys);
  return keys;
}

const std::pair<std::string, std::string>& get_colliding_keys() {
  static const std::pair<std::string, std::string> keys = [] {
    const KeyHasher hasher(kHashSeed);
    std::unordered_map<std::uint64_t, std::uint64_t> seen;
    for (std::uint64_t number = 0;; ++number) {
      const std::string key = "twin:" + std::to_string(number);
      const HashedKey hashed = hasher(key);
      const auto [other, is_new] =
          seen.emplace(std::uint64_t{hashed.partition} << 32 | hashed.hash, number);
      if (!is_new) return std::pair("twin:" + std::to_string(other->second), key);
    }
  }();
  return keys;
}

std::string read_file(const fs::path& path) {
  std::string bytes(fs::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

void overwrite_bytes(const fs::path& path, std::uint64_t offset, std::string_view bytes) {
  std::fstream file(path, std::ios::binary | std::ios::in | std::ios::out);
  ASSERT_TRUE(file.seekp(static_cast<std::streamoff>(offset)) << bytes << std::flush);
}

void flip_byte(const fs::path& path, std::uint64_t offset) {
  overwrite_bytes(path, offset, std::string(1, static_cast<char>(~read_file(path).at(offset))));
}

int get_seed_multiplier() {
  const char* count = std::getenv("TTLSTORE_MODEL_SEEDS");
  return count != nullptr ? std::stoi(count) : 1;
}

bool wait_until(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 1min;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

::testing::AssertionResult throws_error(const std::function<void()>& action, std::error_code code,
                                        std::string_view text) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() == code && std::string_view(error.what()).contains(text)) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << error.code().message() << ": " << error.what();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace ttlstore::test
