// open_writer(), open_reader(), get_range() and get_view().
#include <csignal>

#include "blob/blob_fixture.hpp"
#include "blob/record.hpp"
#include "support/child_process.hpp"

namespace ttlstore::test {
namespace {

using StreamTest = BlobTest;

std::string read_range(const ValueReader& reader, std::uint64_t offset, std::size_t length) {
  std::string bytes(length, '\0');
  bytes.resize(reader.read(offset, bytes));
  return bytes;
}

void expect_all_reads(Store& store, const std::string& key, const std::string& value) {
  SCOPED_TRACE(key);
  EXPECT_TRUE(store.get(key) == value);
  EXPECT_TRUE(store.get_view(key).value().bytes() == value);
  const ValueReader reader = store.open_reader(key).value();
  EXPECT_EQ(reader.size(), value.size());
  for (const std::uint64_t offset : {0UL, 1UL, blob::kChunkBytes - 1, blob::kChunkBytes,
                                     value.size() - 1, value.size(), UINT64_MAX}) {
    const std::string rest = value.substr(std::min(offset, value.size()));
    EXPECT_TRUE(store.get_range(key, offset, UINT64_MAX) == rest) << offset;
    for (const std::size_t length : {0UL, 2UL, 2 * blob::kChunkBytes + 1}) {
      EXPECT_TRUE(store.get_range(key, offset, length) == rest.substr(0, length)) << offset;
      EXPECT_TRUE(read_range(reader, offset, length) == rest.substr(0, length)) << offset;
    }
  }
}

TEST_F(StreamTest, EveryReadAgreesAtBoundarySizesInEveryTier) {
  Store store = open_blobs();
  std::map<std::string, std::string> values;
  for (const std::size_t size : {0UL, 1UL, blob::kMinValueBytes - 1, blob::kMinValueBytes, 32_KiB,
                                 32_KiB + 1, 512_KiB - 1, 512_KiB, 512_KiB + 1, 1_MiB}) {
    const std::string mixed = make_blob_value(0, size / 2) + make_blob_value(1, size - size / 2);
    for (const std::string& value : {make_blob_value(2, size), make_blob_value(3, size), mixed}) {
      const std::string key = make_key(values.size());
      store.set(key, values[key] = value);
      stream_value(store, key + "-streamed", values[key + "-streamed"] = value);
    }
  }
  for (const auto& [key, value] : values) expect_all_reads(store, key, value);
  store.compact();
  store.close();
  store = open({.read_only = true});
  for (const auto& [key, value] : values) expect_all_reads(store, key, value);
  EXPECT_THAT(check(dir).damage, ::testing::IsEmpty());
}

TEST_F(StreamTest, AbsentAndExpiredKeysMiss) {
  Store store = open_blobs();
  store.set("expired", make_blob_value(0, 10_KiB), 1s);
  clock->advance(1s);
  for (const char* key : {"absent", "expired"}) {
    EXPECT_FALSE(store.get_range(key, 0, 1));
    EXPECT_FALSE(store.open_reader(key));
    EXPECT_FALSE(store.get_view(key));
  }
}

TEST_F(StreamTest, ValueIsInvisibleUntilCommitAndTtlCountsFromIt) {
  Store store = open_blobs();
  store.set("k", "old");
  ValueWriter writer = store.open_writer("k", 1h);
  writer.write(make_blob_value(0, 1_MiB));
  clock->advance(2h);
  store.compact();
  EXPECT_EQ(store.get("k"), "old");
  writer.commit();
  EXPECT_TRUE(store.get("k") == make_blob_value(0, 1_MiB));
  EXPECT_EQ(store.ttl("k").left, 1h);
  EXPECT_ERROR(writer.write("more"), Errc::closed, "committed");
  EXPECT_ERROR(writer.commit(), Errc::closed, "committed");
}

TEST_F(StreamTest, WriterRejectsOtherSizeThanDeclared) {
  Store store = open_blobs();
  ValueWriter writer = store.open_writer("k", never, 3);
  EXPECT_ERROR(writer.write("four"), Errc::invalid_argument, "3 bytes");
  EXPECT_ERROR(writer.commit(), Errc::closed, "failed");
  writer = store.open_writer("k", never, 3);
  writer.write("12");
  EXPECT_ERROR(writer.commit(), Errc::invalid_argument, "given 2");
  EXPECT_EQ(store.size(), 0);
}

TEST_F(StreamTest, WriterFailsOnceStoreIsClosedOrDestroyed) {
  std::optional<Store> store = open_blobs();
  ValueWriter first = store->open_writer("first");
  ValueWriter second = store->open_writer("second");
  first.write(make_blob_value(0, 1_MiB));
  second.write(make_blob_value(0, 1_MiB));
  store->close();
  EXPECT_ERROR(first.commit(), Errc::closed, "");
  store.reset();
  EXPECT_ERROR(second.commit(), Errc::closed, "");
  EXPECT_EQ(get_blob_file_bytes(), 0);
  EXPECT_ERROR(open({.read_only = true}).open_writer("k"), Errc::read_only, "");
}

TEST_F(StreamTest, ReaderAndViewOutliveKeyAndStore) {
  for (const std::uint64_t seed : {0UL, 1UL}) {
    const std::string value = make_blob_value(seed, 200_KiB);
    std::optional<Store> store = open_blobs();
    store->set("k", value);
    const ValueReader reader = store->open_reader("k").value();
    const ValueView view = store->get_view("k").value();
    const fs::path file = find_files(".blob").back();
    store->set("k", "new");
    store->compact();
    EXPECT_FALSE(fs::exists(file));
    store.reset();
    EXPECT_TRUE(read_range(reader, 0, 1_MiB) == value);
    EXPECT_TRUE(view.bytes() == value);
  }
}

TEST_F(StreamTest, UncommittedStreamCountsAgainstMaxDiskUntilDropped) {
  Store store = open_blobs({.max_disk = 16_MiB});
  std::optional<ValueWriter> writer = store.open_writer("stream");
  write_in_pieces(*writer, make_random_bytes(0, 7_MiB));
  EXPECT_ERROR(fill_store(store, 100, 100_KiB), Errc::full, "max_disk");
  EXPECT_LE(get_blob_file_bytes(), 9_MiB);
  writer.reset();
  fill_store(store, 100, 100_KiB);
  EXPECT_FALSE(store.contains("stream"));
}

TEST_F(StreamTest, KillLeavesNoUncommittedOrUnreferencedBlob) {
  open().close();
  EXPECT_FALSE(check_in_child([&] {
    Store store = open_blobs({.max_disk = 16_MiB});
    ValueWriter writer = store.open_writer("stream");
    writer.write(make_random_bytes(0, 2_MiB));
    hooks->set_once("write", ".log", [] { std::ignore = std::raise(SIGKILL); });
    store.set("unlogged", make_random_bytes(0, 3_MiB));
    return true;
  }));
  EXPECT_GT(get_blob_file_bytes(), 3_MiB);
  Store store = open_blobs();
  EXPECT_EQ(store.size(), 0);
  EXPECT_GT(store.stats().used_disk, 3_MiB);
  collect_blobs(store);
  EXPECT_LT(store.stats().used_disk, 1_MiB);
}

TEST_F(StreamTest, SixBitTextIsCompressedOnlyUnderMaxDisk) {
  const auto is_stored_raw = [this](Store& store, std::uint64_t seed) {
    std::string value = make_random_bytes(seed, 100_KiB);
    for (char& byte : value) byte = static_cast<char>('0' + (byte & 63));
    stream_value(store, make_key(seed), value);
    EXPECT_EQ(store.get(make_key(seed)), value);
    return is_in_any_file(value);
  };
  Store store = open_blobs();
  EXPECT_TRUE(is_stored_raw(store, 1));
  store.set_limits({.max_disk = 64_MiB});
  EXPECT_FALSE(is_stored_raw(store, 2));
}

TEST_F(StreamTest, OversizedStreamIsRefusedAtValueLimit) {
  Store store = open_blobs({.max_disk = 16_MiB, .eviction = Eviction::allkeys_lru});
  fill_store(store, 1200, 10_KiB);
  const std::uint64_t key_count = store.size();
  EXPECT_ERROR(store.open_writer("k", never, 8_MiB + 1), Errc::too_large, "half of max_disk");
  EXPECT_ERROR(store.set("k", make_random_bytes(0, 8_MiB + 1)), Errc::too_large, "max_disk");
  EXPECT_EQ(store.size(), key_count);

  EXPECT_ERROR(stream_value(store, "k", make_random_bytes(0, 17_MiB)), Errc::too_large, "max_disk");
  EXPECT_GT(store.size(), key_count / 4);
  store.set_limits({.max_disk = unlimited, .eviction = Eviction::noeviction});
  EXPECT_ERROR(store.open_writer("k", never, max_streamed_value_size + 1), Errc::too_large,
               "64 GiB");
}

}  // namespace
}  // namespace ttlstore::test
