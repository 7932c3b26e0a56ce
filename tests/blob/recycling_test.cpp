// Dead blob files are overwritten instead of being deleted, unless a reader or a link has them.
#include <gmock/gmock.h>

#include <sstream>
#include <thread>

#include <ttlstore/check.hpp>
#include <ttlstore/load.hpp>
#include <ttlstore/snapshot.hpp>

#include "blob/blob_fixture.hpp"
#include "blob/record.hpp"

namespace ttlstore::test {
namespace {

using ::testing::IsEmpty;

class RecyclingTest : public BlobTest {
 protected:
  static constexpr std::uint64_t kMaxDisk = 8_MiB;

  RecyclingTest() {
    hooks->set([this](const std::string& step) {
      if (step.starts_with("rename") && step.ends_with(".recycled")) ++reuse_count;
    });
  }

  // Writes twice max_disk.
  void replace_contents() {
    for (int count = 0; count < 800; ++count) {
      store.set(make_key(next_key), make_random_bytes(next_key, 20_KiB));
      ++next_key;
      ASSERT_LE(store.stats().used_disk, kMaxDisk);
    }
  }

  // A write that evicts a file reuses it at once, so this frees files without writing.
  void fill_recycling_pool() {
    replace_contents();
    for (std::uint64_t key = next_key - 100; key < next_key - 20; ++key) store.erase(make_key(key));
    collect_blobs(store);
    ASSERT_THAT(find_files(".recycled"), ::testing::Not(IsEmpty()));
  }

  Store store = open_blobs({.max_disk = kMaxDisk, .eviction = Eviction::allkeys_lru});
  std::uint64_t next_key = 1;
  int reuse_count = 0;
  const std::string value = make_random_bytes(0, 20_KiB);
};

TEST_F(RecyclingTest, FullCacheReusesFiles) {
  replace_contents();
  EXPECT_GT(reuse_count, 40);
  EXPECT_THAT(check(dir).damage, IsEmpty());
}

TEST_F(RecyclingTest, ViewsKeepTheirBytes) {
  store.set("own", value);
  fill_store(store, 20, 20_KiB);
  store.set("other", value);
  Store reader = open({.read_only = true});
  const ValueView own_view = store.get_view("own").value();
  const ValueView other_view = reader.get_view("other").value();
  reader.close();
  replace_contents();
  ASSERT_FALSE(store.contains("own") || store.contains("other"));
  EXPECT_TRUE(own_view.bytes() == value);
  EXPECT_TRUE(other_view.bytes() == value);
}

TEST_F(RecyclingTest, HardLinkedCopyIsUnchanged) {
  fill_store(store, 20, 20_KiB);
  const fs::path link = temp_dir.get_path() / "link";
  fs::create_hard_link(find_files(".blob").front(), link);
  const std::string contents = read_file(link);
  replace_contents();
  EXPECT_EQ(fs::hard_link_count(link), 1);
  EXPECT_TRUE(read_file(link) == contents);
}

TEST_F(RecyclingTest, CompactLeavesNoEvictedValue) {
  fill_recycling_pool();
  store.set("starts a recycled file", value);
  store.compact();
  const Files files = read_files(dir);
  for (std::uint64_t key = next_key / 3; key < next_key; ++key) {
    if (store.contains(make_key(key))) continue;
    const std::string prefix = make_random_bytes(key, 20_KiB).substr(0, 32);
    for (const auto& [name, bytes] : files) ASSERT_FALSE(bytes.contains(prefix)) << name;
  }
}

TEST_F(RecyclingTest, CompactKeepsFullRecycledFiles) {
  constexpr std::uint64_t kKeyCount = 10'000;
  for (std::uint64_t key = 0; key < kKeyCount; ++key)
    store.set(make_key(key), make_random_bytes(key, 2_KiB + key % 512));
  ASSERT_GT(reuse_count, 100);
  const std::vector<fs::path> files = find_files(".blob");
  const auto is_untrimmed = [](const fs::path& path) {
    return fs::exists(path) && fs::file_size(path) == kMaxDisk / 64;
  };
  store.sync();
  const auto untrimmed_count = std::ranges::count_if(files, is_untrimmed);
  ASSERT_GT(untrimmed_count, 10);
  store.compact();
  EXPECT_GE(std::ranges::count_if(files, is_untrimmed), untrimmed_count - 3);
}

TEST_F(RecyclingTest, NoFileIsReusedBetweenClearAndItsPurge) {
  fill_recycling_pool();
  store.clear();
  reuse_count = 0;
  replace_contents();
  EXPECT_EQ(reuse_count, 0);
  store.compact();
  replace_contents();
  EXPECT_GT(reuse_count, 0);
}

TEST_F(RecyclingTest, ReplacingLoadLeavesNoOldValue) {
  std::stringstream snapshot;
  {
    Store source = open_at(temp_dir.get_path() / "source");
    for (std::uint64_t key = 10'000; key < 10'120; ++key)
      source.set(make_key(key), make_random_bytes(key, 20_KiB));
    dump(source, snapshot);
  }
  fill_recycling_pool();
  ASSERT_EQ(load(store, snapshot, {.mode = LoadMode::replace}).loaded, 120);
  EXPECT_THAT(find_files(".recycled"), IsEmpty());
  EXPECT_FALSE(is_in_any_file(make_random_bytes(next_key - 1, 20_KiB).substr(0, 32)));
}

TEST_F(RecyclingTest, CloseAndNextOpenDeleteRecycledFiles) {
  fill_recycling_pool();
  const fs::path image = copy_crash_image();
  store.close();
  EXPECT_THAT(find_files(".recycled"), IsEmpty());
  dir = image;
  store = open_blobs();
  EXPECT_THAT(find_files(".recycled"), IsEmpty());
}

TEST_F(RecyclingTest, SurvivesDeletionOfRecycledFiles) {
  fill_recycling_pool();
  for (const fs::path& path : find_files(".recycled")) fs::remove(path);
  replace_contents();
  EXPECT_THAT(check(dir).damage, IsEmpty());
}

TEST_F(RecyclingTest, ConcurrentSetsOfHalfTheQuotaSucceed) {
  const std::string large = make_random_bytes(1, kMaxDisk * 45 / 100);
  const auto write_values = [&](const std::string& key) {
    for (int count = 0; count < 20; ++count)
      EXPECT_NO_THROW(store.set(key + std::to_string(count), large));
  };
  hooks->set(nullptr);
  const std::jthread first(write_values, "a");
  const std::jthread second(write_values, "b");
  write_values("c");
}

// A power loss can keep a new header in front of the chunks that the file had before.
TEST_F(RecyclingTest, ValueChecksumRejectsOldChunksOfSameKey) {
  blob::ChunkCompressor compressor;
  const std::string new_value = make_random_bytes(1, value.size());
  const auto directory = open_directory(temp_dir.get_path() / "files", true);
  const auto file = directory->create(blob::make_file_name(1));
  std::ignore = blob::EncodedValue("k", value, compressor).get_body().write(*file, 0, 0);
  blob::Reference reference = blob::EncodedValue("k", new_value, compressor).get_body().reference;
  reference.file_number = 1;
  file->write(0, blob::encode_header(reference, "k"));
  EXPECT_ERROR(blob::Reader(blob::map_file(*directory, 1), reference).verify_value_checksum(),
               Errc::damaged, "value checksum mismatch");
}

}  // namespace
}  // namespace ttlstore::test
