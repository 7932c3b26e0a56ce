#pragma once

#include <algorithm>

#include "replication/replication_fixture.hpp"
#include "support/deterministic.hpp"

namespace ttlstore::test {

// Opens a store without threads, in which every large value is a blob. A collection cycle evicts
// nothing in it.
[[nodiscard]] inline Store open_blob_store(std::unique_ptr<Directory> directory, Options options) {
  return Store(open_deterministic(std::move(directory), std::move(options),
                                  {.background_expiry = false, .min_total_blob_bytes = 0}));
}

inline void collect_blobs(Store& store) {
  store::run_background_task(store::get_engine(store), store::BackgroundTask::collect_blobs);
}

// Compressible for an odd `seed`.
[[nodiscard]] inline std::string make_blob_value(std::uint64_t seed, std::size_t size) {
  return seed % 2 == 0 ? make_random_bytes(seed, size) : make_compressible_bytes(seed, size);
}

inline void write_in_pieces(ValueWriter& writer, std::string_view value,
                            std::size_t piece_size = 100'000) {
  for (std::size_t offset = 0; offset < value.size(); offset += piece_size)
    writer.write(value.substr(offset, piece_size));
}

inline void stream_value(Store& store, std::string_view key, std::string_view value) {
  ValueWriter writer = store.open_writer(key);
  write_in_pieces(writer, value);
  writer.commit();
}

class BlobTest : public ReplicationTest {
 protected:
  [[nodiscard]] Store open_blobs(Options options = {}) {
    options.clock = clock;
    return open_blob_store(wrap_with_hooks(open_directory(dir, true), hooks), std::move(options));
  }

  [[nodiscard]] std::uint64_t get_blob_file_bytes() const {
    std::uint64_t bytes = 0;
    for (const fs::path& path : find_files(".blob")) bytes += fs::file_size(path);
    return bytes;
  }

  [[nodiscard]] bool is_in_any_file(std::string_view bytes) const {
    return std::ranges::any_of(read_files(dir),
                               [&](const auto& file) { return file.second.contains(bytes); });
  }
};

}  // namespace ttlstore::test
