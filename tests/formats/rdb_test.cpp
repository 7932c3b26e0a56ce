#include "codec/crc64.hpp"
#include "codec/rdb_decoder.hpp"
#include "codec/rdb_reader.hpp"
#include "formats/formats_fixture.hpp"

namespace ttlstore::test::transfer {
namespace {

using namespace std::string_literals;
using formats::RedisType;
using ::testing::ElementsAre;
using ::testing::Pair;

class RdbFileTest : public FormatTest {
 protected:
  // Appends a zero checksum, which disables verification.
  static std::string make_rdb(const std::string& records, const std::string& header = "REDIS0012") {
    return header + records + "\xff" + std::string(8, '\0');
  }
};

TEST_F(RdbFileTest, ChecksumMatchesRedisCrc64) {
  EXPECT_EQ(formats::compute_crc64("6789", formats::compute_crc64("12345")), 0xe9c6d914c4b8d9ca);
}

TEST_F(RdbFileTest, RejectsEveryTruncationAndByteFlip) {
  const std::string valid_file = export_contents(
      {{"k", {"v", kStartTime + 1h}}, {"compressed", {std::string(300, 'x'), {}}}}, Format::rdb);
  const auto read = [](const std::string& bytes) {
    formats::BufferedReader input(bytes);
    formats::read_rdb(input, [](const formats::RdbKey&) {});
  };
  read(valid_file);
  for (std::size_t offset = 0; offset < valid_file.size(); ++offset) {
    EXPECT_THROW(read(valid_file.substr(0, offset)), formats::UnexpectedEof) << offset;
    std::string flipped = valid_file;
    flipped[offset] = static_cast<char>(~flipped[offset]);
    EXPECT_THROW(read(flipped), Error) << offset;
  }
}

TEST_F(RdbFileTest, RejectsUnknownVersionsTypesAndInvalidSizes) {
  EXPECT_ERROR(import_bytes(make_rdb("", "REDIS0016")), Errc::newer_format, "version 16");
  EXPECT_ERROR(import_bytes(make_rdb("", "VALKEY082")), Errc::newer_format, "version 82");
  EXPECT_ERROR(import_bytes(make_rdb("\x63\1k")), Errc::bad_input, "unknown type 99");
  EXPECT_ERROR(import_bytes(make_rdb("\0\x80\0\1\0\1"s)), Errc::bad_input,
               "key size 65537 exceeds");
  EXPECT_ERROR(import_bytes(make_rdb("\0\1k\x81\x7f\0\0\0\0\0\0\0"s)), Errc::bad_input,
               "value size");
  EXPECT_ERROR(import_bytes(make_rdb("\0\1k\xc3\2\x80\x20\0\0\1"s)), Errc::bad_input, "value size");
  EXPECT_ERROR(import_bytes(make_rdb("\0\1k\xc3\2\x80\x10\0\0\0"s)), Errc::bad_input,
               "sizes of a compress");
  EXPECT_ERROR(import_bytes(make_rdb("\0\1k\x80\x10\0\0\0"s)), Errc::bad_input,
               "is truncated or corrupt");
  EXPECT_ERROR(import_bytes(make_rdb("") + "*1\r\n"), Errc::bad_input, "trailing data");
}

TEST_F(RdbFileTest, ReadsLegacyRecordsAndAppliesDeadlineToOneKey) {
  const std::string old_sorted_set = "\xfc\1\0\0\0\0\0\0\0\3\1z\2\1m\0031.5\1n\xfe"s;
  const std::string in_seconds = "\xfd\0\x57\x86\xf4\0\1s\xc1\x18\xfc"s;
  EXPECT_TRUE(
      are_equal(import_bytes("REDIS0004" + old_sorted_set + "\0\1k\1v"s + in_seconds + "\xff"),
                {{"k", {"v", {}}}, {"s", {"-1000", TimePoint(4'102'444'800s)}}}));
  EXPECT_THAT(report.skipped_by_type, ElementsAre(Pair(RedisType::sorted_set, 1)));
}

TEST_F(RdbFileTest, Version15SkipsHashesWithTemplates) {
  const std::string hash_template = "\xf2\7\2\1f\1g";
  const std::string hashes = "\x1e\1h\4pack"s + "\x20\1i\7\1x\xc0\5";
  EXPECT_TRUE(are_equal(import_bytes(make_rdb(hash_template + hashes + "\0\1k\1v"s, "REDIS0015")),
                        make_contents({{"k", "v"}})));
  EXPECT_THAT(report.skipped_by_type, ElementsAre(Pair(RedisType::hash, 2)));
  for (const std::string type : {"\x1d", "\x1f"}) {
    EXPECT_EQ(formats::decode_dump_payload(type + "\1\1f\1x\x0f" + std::string(9, '\0')).type,
              RedisType::hash);
  }
  EXPECT_ERROR(import_bytes(make_rdb(hashes, "REDIS0015")), Errc::bad_input, "undefined template");
  EXPECT_ERROR(import_bytes(make_rdb("\x21\1k", "REDIS0015")), Errc::bad_input, "unknown type 33");
  EXPECT_ERROR(import_bytes(make_rdb(hash_template, "REDIS0014")), Errc::bad_input,
               "unknown type 242");
}

TEST_F(RdbFileTest, Version81SkipsPathHashes) {
  const std::string path_hash = "\x17\1p\2\1x\1\1f\1v\1y\2\1f\1v\1g\1w";
  EXPECT_TRUE(are_equal(import_bytes(make_rdb(path_hash + "\0\1k\1v"s, "VALKEY081")),
                        make_contents({{"k", "v"}})));
  EXPECT_THAT(report.skipped_by_type, ElementsAre(Pair(RedisType::path_hash, 1)));
  EXPECT_ERROR(import_bytes(make_rdb("\x18\1k", "VALKEY081")), Errc::bad_input, "unknown type 24");
  EXPECT_ERROR(import_bytes(make_rdb("\xf2\1k", "VALKEY081")), Errc::bad_input, "unknown type 242");
}

TEST_F(RdbFileTest, PrereleaseFunctionLibrariesAreSkipped) {
  const std::string libraries = "\xf6\1m\3LUA\0\1x"s + "\xf6\1n\3LUA\1\4text\1x";
  EXPECT_TRUE(are_equal(import_bytes(make_rdb(libraries + "\0\1k\1v"s, "REDIS0010")),
                        make_contents({{"k", "v"}})));
}

TEST_F(RdbFileTest, OnlyAnEofMarkMayFollowTheChecksum) {
  const std::string file = make_rdb("\0\1k\1v"s);
  const std::string mark = "0123456789abcdef0123456789abcdef01234567";
  for (const Format format : {Format::rdb, Format::resp}) {
    EXPECT_TRUE(
        are_equal(import_bytes(file + mark, {.format = format}), make_contents({{"k", "v"}})));
  }
  for (const std::string& suffix : {mark + "0", mark.substr(1), mark.substr(1) + "\n"}) {
    EXPECT_ERROR(import_bytes(file + suffix), Errc::bad_input, "trailing data");
  }
}

}  // namespace
}  // namespace ttlstore::test::transfer
