// Writers, readers, ranges and views through the C API.
#include "bindings/c/c_fixture.hpp"

namespace ttlstore::test {
namespace {

TEST_F(CApiTest, WriterSetsKeyOnlyAtCommit) {
  const std::string bytes = make_random_bytes(1, 3_MiB);
  ttlstore_writer* writer = nullptr;
  ASSERT_EQ(
      ttlstore_writer_open(store, "k", 1, ttlstore_after_ms(50), TTLSTORE_UNKNOWN_SIZE, &writer),
      TTLSTORE_OK);
  EXPECT_EQ(ttlstore_writer_write(writer, bytes.data(), bytes.size()), TTLSTORE_OK);
  EXPECT_EQ(ttlstore_writer_write(writer, nullptr, 0), TTLSTORE_OK);
  EXPECT_EQ(ttlstore_writer_write(writer, "end", 3), TTLSTORE_OK);
  EXPECT_EQ(ttlstore_contains(store, "k", 1), TTLSTORE_UNMET);
  EXPECT_EQ(ttlstore_writer_commit(writer), TTLSTORE_OK);
  EXPECT_EQ(ttlstore_writer_commit(writer), TTLSTORE_ERROR_CLOSED);
  ttlstore_writer_free(writer);
  EXPECT_TRUE(get_value("k") == bytes + "end");
  EXPECT_EQ(get_ttl_of_k(), 50);
}

TEST_F(CApiTest, FailedWriterKeepsPreviousValue) {
  set_value("k", "old");
  ttlstore_writer* writer = nullptr;
  EXPECT_EQ(ttlstore_writer_open(store, "k", 1, {}, 65_GiB, &writer), TTLSTORE_ERROR_TOO_LARGE);
  EXPECT_EQ(writer, nullptr);

  ASSERT_EQ(ttlstore_writer_open(store, "k", 1, {}, 1, &writer), TTLSTORE_OK);
  EXPECT_TRUE(is_invalid_argument(ttlstore_writer_commit(writer), "opened for 1 bytes"));
  ttlstore_writer_free(writer);

  ASSERT_EQ(ttlstore_writer_open(store, "k", 1, {}, TTLSTORE_UNKNOWN_SIZE, &writer), TTLSTORE_OK);
  EXPECT_TRUE(is_invalid_argument(ttlstore_writer_write(writer, nullptr, 1), "data"));
  EXPECT_EQ(ttlstore_writer_commit(writer), TTLSTORE_ERROR_CLOSED);
  ttlstore_writer_free(writer);

  const std::string bytes = make_random_bytes(1, 2_MiB);
  ASSERT_EQ(ttlstore_writer_open(store, "k", 1, {}, bytes.size(), &writer), TTLSTORE_OK);
  EXPECT_EQ(ttlstore_writer_write(writer, bytes.data(), bytes.size()), TTLSTORE_OK);
  ASSERT_EQ(reopen(), TTLSTORE_OK);
  EXPECT_EQ(ttlstore_writer_commit(writer), TTLSTORE_ERROR_CLOSED);
  ttlstore_writer_free(writer);
  EXPECT_EQ(get_value("k"), "old");
}

TEST_F(CApiTest, ReaderAndViewOutliveKeyAndStore) {
  for (const std::string& bytes : {std::string("short"), make_random_bytes(1, 200_KiB)}) {
    set_value("k", bytes);
    ttlstore_reader* reader = nullptr;
    ttlstore_view* view = nullptr;
    const char* data = nullptr;
    size_t size = 0;
    ASSERT_EQ(ttlstore_reader_open(store, "k", 1, &reader), TTLSTORE_OK);
    ASSERT_EQ(ttlstore_get_view(store, "k", 1, &view, &data, &size), TTLSTORE_OK);
    EXPECT_EQ(ttlstore_erase(store, "k", 1), TTLSTORE_OK);
    EXPECT_EQ(ttlstore_compact(store), TTLSTORE_OK);
    ASSERT_EQ(reopen(), TTLSTORE_OK);
    EXPECT_TRUE(std::string_view(data, size) == bytes);

    EXPECT_EQ(ttlstore_reader_size(reader, &count), TTLSTORE_OK);
    EXPECT_EQ(count, bytes.size());
    std::string buffer(8, '\0');
    EXPECT_EQ(ttlstore_reader_read(reader, count - 3, buffer.data(), 8, &size), TTLSTORE_OK);
    EXPECT_EQ(buffer.substr(0, size), bytes.substr(count - 3));
    EXPECT_EQ(ttlstore_reader_read(reader, UINT64_MAX, buffer.data(), 8, &size), TTLSTORE_OK);
    EXPECT_EQ(size, 0);
    EXPECT_EQ(ttlstore_reader_read(reader, 0, nullptr, 0, &size), TTLSTORE_OK);
    EXPECT_TRUE(is_invalid_argument(ttlstore_reader_read(reader, 0, nullptr, 1, &size), "buffer"));
    ttlstore_reader_free(reader);
    ttlstore_view_free(view);

    EXPECT_EQ(ttlstore_reader_open(store, "k", 1, &reader), TTLSTORE_UNMET);
    EXPECT_EQ(ttlstore_get_view(store, "k", 1, &view, &data, &size), TTLSTORE_UNMET);
    EXPECT_TRUE(reader == nullptr && view == nullptr && data == nullptr);
  }
}

TEST_F(CApiTest, BatchSupportsRangesButNotReaders) {
  EXPECT_EQ(ttlstore_get_range(store, "k", 1, 0, 1, &value), TTLSTORE_UNMET);
  const auto body = [&](ttlstore_store* batch) {
    ttlstore_reader* reader = nullptr;
    EXPECT_TRUE(is_invalid_argument(ttlstore_reader_open(batch, "k", 1, &reader), "batch"));
    EXPECT_EQ(ttlstore_set(batch, "k", 1, "012345", 6, {}), TTLSTORE_OK);
    return ttlstore_get_range(batch, "k", 1, 2, UINT64_MAX, &value);
  };
  EXPECT_EQ(run_batch(body), TTLSTORE_OK);
  EXPECT_EQ(get_output(), "2345");
  EXPECT_EQ(ttlstore_get_range(store, "k", 1, 7, 1, &value), TTLSTORE_OK);
  EXPECT_EQ(get_output(), "");
}

}  // namespace
}  // namespace ttlstore::test
