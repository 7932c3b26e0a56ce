#include "fuzz/sample_store.hpp"

namespace ttlstore::test {
namespace {

void write_sample_store(const fs::path& path) {
  // The large value stays in a table, as in format 1, so that its chunks are fuzzed.
  Store store(open_deterministic(open_directory(path, true), {.sync = Sync::no},
                                 {.min_total_blob_bytes = unlimited}));
  const std::vector<std::string> keys = make_keys_in_partitions(200, 1);
  for (std::size_t index = 0; index < keys.size(); ++index) {
    store.set(keys[index], make_compressible_bytes(index, 400),
              index % 2 == 0 ? Expiry(1h) : Expiry(never));
  }
  store.checkpoint();
  for (const std::string& key : std::span(keys).subspan(8)) store.erase(key);
  std::string large = "large";
  while (KeyHasher(kHashSeed)(large).partition != 0) large += '!';
  store.set(large, std::string(257_KiB, 'x'));
  store.compact();

  store.erase(keys[0]);
  store.expire(keys[1], 2h);
  store.set(keys[2], "short");
  store.set(keys[3], make_compressible_bytes(3, 200), 1h);
  store.checkpoint();

  store.set("", "");
  store.set("brief", "value", 1s);
  store.expire(keys[4], 3h);
  store.batch([&](Batch& batch) {
    batch.erase(keys[5]);
    batch.set("bytes", "\xff\x01\n\"");
  });
}

}  // namespace

const fs::path& get_sample_store() {
  static const TempDirectory scratch;
  if (fs::is_empty(scratch.get_path())) write_sample_store(scratch.get_path());
  return scratch.get_path();
}

const fs::path& get_fuzz_directory() {
  static const TempDirectory scratch;
  return scratch.get_path();
}

}  // namespace ttlstore::test
