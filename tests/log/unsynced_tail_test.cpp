// Without a reboot since the last write, a kill can leave only the last batch incomplete.
#include <cerrno>

#include "base/error.hpp"
#include "support/deterministic.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

class UnsyncedTailTest : public StoreTest {
 protected:
  // Closing this store syncs nothing, so it leaves the files as a kill would.
  [[nodiscard]] Store open_without_sync() {
    return Store(open_deterministic(wrap_with_hooks(open_directory(dir, true), hooks),
                                    {.sync = Sync::no}, {.is_temporary = true}));
  }

  void write_unsynced_tail() {
    Store store = open_without_sync();
    store.set("key", "synced-value");
    store.sync();
    store.set("key", "second-value");
    store.set("other", "last-value");
  }

  [[nodiscard]] std::size_t find_offset(std::string_view text) const {
    return read_file(find_files(".log").back()).find(text);
  }

  void expect_corruption(const fs::path& file) {
    EXPECT_ERROR(open(), Errc::damaged, file.string());
    EXPECT_ERROR(open({.read_only = true}), Errc::damaged, file.string());
    EXPECT_THAT(check(dir).damage, ::testing::ElementsAre(::testing::Field(&Damage::file, file)));
    EXPECT_TRUE(repair(dir).older_values_may_have_returned);
    EXPECT_TRUE(open().set("key", "after the repair"));
  }
};

TEST_F(UnsyncedTailTest, DeletedOrTruncatedLastSegmentIsCorruption) {
  for (const bool is_deleted : {true, false}) {
    fs::remove_all(dir);
    Store store = open_without_sync();
    fill_store(store, 100, 1_KiB);
    store.close();
    const fs::path segment = find_files(".log").back();
    if (is_deleted) {
      fs::remove(segment);
    } else {
      fs::resize_file(segment, 0);
    }
    expect_corruption(segment);
  }
}

TEST_F(UnsyncedTailTest, FlippedByteIsCorruption) {
  for (const char* text : {"second-value", "last-value"}) {
    fs::remove_all(dir);
    write_unsynced_tail();
    flip_byte(find_files(".log").back(), find_offset(text));
    expect_corruption(find_files(".log").back());
  }
}

TEST_F(UnsyncedTailTest, ZeroedRecordBeforeValidRecordIsCorruption) {
  write_unsynced_tail();
  overwrite_bytes(find_files(".log").back(),
                  find_offset("keysecond-value") - log::kRecordHeaderBytes,
                  std::string(log::kRecordHeaderBytes + 15, '\0'));
  expect_corruption(find_files(".log").back());
}

TEST_F(UnsyncedTailTest, OlderCopyOfFinishedSegmentIsCorruption) {
  Store store = open_without_sync();
  store.set("key", "value");
  const fs::path segment = find_files(".log").front();
  const std::string older = read_file(segment);
  fill_store(store, 100, 1_KiB);
  store.close();
  overwrite_bytes(segment, 0, older);
  expect_corruption(segment);
}

TEST_F(UnsyncedTailTest, IncompleteLastRecordIsNotCorruption) {
  write_unsynced_tail();
  overwrite_bytes(find_files(".log").back(), find_offset("last-value") + 4, std::string(64, '\0'));
  Store store = open();
  EXPECT_EQ(store.get("key"), "second-value");
  EXPECT_GT(store.stats().torn_log_bytes, 0U);
}

TEST_F(UnsyncedTailTest, EndOfSegmentFromFailedLoadIsNotCorruption) {
  Store store = open_without_sync();
  store.set("key", "value");
  hooks->inject_error("create", ".new", ENOSPC);
  Load replacement(store, {.mode = LoadMode::replace});
  replacement.add({"large", std::string(2_MiB, 'v')});
  EXPECT_ERROR(replacement.commit(), make_error_code(std::errc::no_space_on_device), "");
  hooks->set({});
  store.close();
  EXPECT_EQ(open().get("key"), "value");
}

TEST_F(UnsyncedTailTest, RecordsOfFailedBatchAreNotCorruption) {
  Store store = open_without_sync();
  store.set("key", "first");
  int write_count = 0;
  hooks->set([&](const std::string& step) {
    if (step.starts_with("write") && ++write_count == 3) throw make_system_error(EIO, step);
  });
  EXPECT_ERROR(store.batch([](Batch& batch) {
    for (const char* key : {"one", "two", "six"}) batch.set(key, "12345");
  }),
               make_error_code(std::errc::io_error), "");
  hooks->set({});
  store.set("key", "final");
  store.close();
  EXPECT_EQ(open().get("key"), "final");
}

}  // namespace
}  // namespace ttlstore::test
