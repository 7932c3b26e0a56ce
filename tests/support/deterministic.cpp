#include "support/deterministic.hpp"

#include <array>
#include <cstdlib>
#include <fstream>

namespace ttlstore::test {

bool are_long_tests_enabled() { return std::getenv("TTLSTORE_LONG_TESTS") != nullptr; }

std::optional<std::uint64_t> get_replay_seed() {
  const char* seed = std::getenv("TTLSTORE_SEED");
  return seed != nullptr ? std::optional(std::stoull(seed)) : std::nullopt;
}

std::unique_ptr<store::Engine> open_deterministic(std::unique_ptr<Directory> directory,
                                                  Options options,
                                                  store::InternalOptions internal_options) {
  if (!options.clock) options.clock = std::make_shared<ManualClock>();
  internal_options.hash_seed = kHashSeed;
  internal_options.has_threads = false;
  return std::make_unique<store::Engine>(std::move(directory), std::move(options),
                                         internal_options);
}

std::vector<std::string> make_keys_in_partitions(std::size_t count, std::uint32_t partition_count) {
  const KeyHasher hasher(kHashSeed);
  std::vector<std::string> keys;
  for (std::uint64_t number = 0; keys.size() < count; ++number) {
    if (hasher(make_key(number)).partition < partition_count) keys.push_back(make_key(number));
  }
  return keys;
}

std::string make_compressible_bytes(std::uint64_t seed, std::size_t size) {
  constexpr std::array<std::string_view, 4> kPhrases = {
      R"(,"status":"waiting for the courier","attempts":)", R"(,"region":"north-west","depot":)",
      R"(,"customer":{"tier":"gold","verified":true},"visits":)", R"(,"currency":"EUR","cents":)"};
  TestRandom random(seed);
  std::string bytes = std::to_string(seed);
  while (bytes.size() < std::min<std::size_t>(size, 1_KiB)) {
    bytes.append(random.pick(kPhrases)).append(std::to_string(random.next_below(1000)));
  }
  while (bytes.size() < size) bytes += bytes;
  bytes.resize(size);
  return bytes;
}

Contents scan_contents(Store& store) {
  Contents contents;
  for (const std::string& key : scan_all(store)) {
    contents.emplace(key, store.get_with_deadline(key).value());
  }
  if (store.size() != contents.size())
    throw std::logic_error("size() differs from the scanned key count");
  return contents;
}

Files read_files(const fs::path& directory) {
  Files files;
  for (const fs::path& path : fs::directory_iterator(directory)) {
    files[path.filename()] = read_file(path);
  }
  return files;
}

void write_files(const fs::path& directory, const Files& files) {
  fs::remove_all(directory);
  fs::create_directory(directory);
  for (const auto& [name, bytes] : files)
    std::ofstream(directory / name, std::ios::binary) << bytes;
}

}  // namespace ttlstore::test
