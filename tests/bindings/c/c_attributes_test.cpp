#include "bindings/c/c_fixture.hpp"

namespace ttlstore::test {
namespace {

class CAttributesTest : public CApiTest {
 public:
  ~CAttributesTest() override { ttlstore_info_free(&info); }

  ttlstore_status set_page() {
    return ttlstore_set_with_attributes(store, "k", 1, "page", 4, ttlstore_after_ms(10),
                                        TTLSTORE_WHEN_ALWAYS, &attributes);
  }

  static void expect_attributes(const ttlstore_attributes& actual, std::string_view metadata) {
    EXPECT_EQ(std::string_view(actual.metadata, actual.metadata_size), metadata);
    ASSERT_EQ(actual.tag_count, 2);
    EXPECT_EQ(std::string_view(actual.tags[0].data, actual.tags[0].size), "user");
    EXPECT_EQ(std::string_view(actual.tags[1].data, actual.tags[1].size), "a\0b"sv);
    EXPECT_EQ(actual.stale_for_ms, 100);
  }

  std::array<ttlstore_tag, 2> tags{{{"user", 4}, {"a\0b", 3}}};
  ttlstore_attributes attributes{"etag", 4, tags.data(), tags.size(), 100};
  ttlstore_info info{};
};

TEST_F(CAttributesTest, ReadsRenewsAndErasesStaleKey) {
  ASSERT_EQ(set_page(), TTLSTORE_OK);
  now_ms += 10;
  EXPECT_EQ(ttlstore_get_info(store, "k", 1, TTLSTORE_STALE_EXCLUDE, &info), TTLSTORE_UNMET);
  ASSERT_EQ(ttlstore_get_info(store, "k", 1, TTLSTORE_STALE_INCLUDE, &info), TTLSTORE_OK);
  EXPECT_EQ(std::tuple(info.value_size, info.deadline_ms, info.is_stale),
            std::tuple(4, kStartMs + 10, 1));
  expect_attributes(info.attributes, "etag");

  EXPECT_EQ(ttlstore_set_metadata(store, "k", 1, "new", 3, ttlstore_after_ms(5)), TTLSTORE_OK);
  ttlstore_value metadata{};
  std::int64_t deadline_ms = 0;
  ASSERT_EQ(
      ttlstore_get_item(store, "k", 1, TTLSTORE_STALE_EXCLUDE, &value, &metadata, &deadline_ms),
      TTLSTORE_OK);
  EXPECT_EQ(get_output(), "page");
  EXPECT_STREQ(metadata.data, "new");
  EXPECT_EQ(deadline_ms, kStartMs + 15);
  ttlstore_value_free(&metadata);

  EXPECT_EQ(run_batch([&](ttlstore_store* batch) {
              return ttlstore_erase_by_tag(batch, "a\0b", 3, &count);
            }),
            TTLSTORE_OK);
  EXPECT_EQ(count, 1);
  EXPECT_EQ(ttlstore_set_metadata(store, "k", 1, "", 0, ttlstore_never()), TTLSTORE_UNMET);
}

TEST_F(CAttributesTest, StreamsWithAttributes) {
  ttlstore_writer* writer = nullptr;
  ASSERT_EQ(ttlstore_writer_open(store, "k", 1, ttlstore_after_ms(10), 4, &writer), TTLSTORE_OK);
  EXPECT_EQ(ttlstore_writer_write(writer, "page", 4), TTLSTORE_OK);
  EXPECT_EQ(ttlstore_writer_commit_with_attributes(writer, TTLSTORE_WHEN_ABSENT, &attributes),
            TTLSTORE_OK);
  ttlstore_writer_free(writer);
  now_ms += 10;
  ttlstore_reader* reader = nullptr;
  EXPECT_EQ(ttlstore_reader_open(store, "k", 1, &reader), TTLSTORE_UNMET);
  ASSERT_EQ(ttlstore_reader_open_stale(store, "k", 1, &reader), TTLSTORE_OK);
  EXPECT_EQ(ttlstore_reader_info(reader, &info), TTLSTORE_OK);
  ttlstore_reader_free(reader);
  expect_attributes(info.attributes, "etag");
}

TEST_F(CAttributesTest, FailedLoaderServesStaleOnlyWithFlag) {
  ASSERT_EQ(set_page(), TTLSTORE_OK);
  now_ms += 10;
  const auto compute = [&](std::int32_t flags) {
    return ttlstore_get_or_compute_with_attributes(
        store, "k", 1, [](void*, ttlstore_value*) -> ttlstore_status { return -99; }, nullptr,
        ttlstore_after_ms(10), ttlstore_after_ms(10), &attributes, flags, &value);
  };
  EXPECT_EQ(compute(0), -99);
  EXPECT_EQ(compute(TTLSTORE_STALE_IF_ERROR), TTLSTORE_OK);
  EXPECT_EQ(get_output(), "page");
  EXPECT_TRUE(is_invalid_argument(compute(4), "flags"));
}

TEST_F(CAttributesTest, RejectsInvalidAttributesAndRecordsPurgeAfter) {
  attributes.tags = nullptr;
  EXPECT_TRUE(is_invalid_argument(set_page(), "tags"));
  const std::vector<ttlstore_tag> many_tags(max_tag_count + 1, tags[0]);
  attributes = {nullptr, 0, many_tags.data(), many_tags.size(), 0};
  EXPECT_TRUE(is_error(set_page(), TTLSTORE_ERROR_TOO_LARGE, "the limit is 32"));

  EXPECT_TRUE(is_invalid_argument(ttlstore_set_purge_after(store, 999), "purge_after"));
  EXPECT_EQ(ttlstore_set_purge_after(store, 5000), TTLSTORE_OK);
  ASSERT_EQ(reopen(), TTLSTORE_OK);
  EXPECT_EQ(get_stats().purge_after_ms, 5000);
}

}  // namespace
}  // namespace ttlstore::test
