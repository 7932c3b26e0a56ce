#include <sstream>
#include <tuple>

#include "support/contents.hpp"

namespace ttlstore::test::transfer {
namespace {

using ::testing::FieldsAre;

class RestoreLimitsTest : public StoreTest {
 protected:
  static constexpr auto kLru = Eviction::allkeys_lru;

  static std::string dump_to_string(Store& store) {
    std::ostringstream out;
    dump(store, out);
    return out.str();
  }

  std::string dump_store_with_quotas() {
    Store source =
        open({.max_disk = 16_MiB, .max_keys = 50, .eviction = kLru, .log_retention = 1_MiB});
    fill_store(source, 10, 10);
    return dump_to_string(source);
  }

  LoadResult restore_snapshot(const std::string& snapshot, Options options = {}) {
    options.clock = clock;
    std::istringstream in(snapshot);
    Load loader(target, options);
    loader.add_snapshot(in);
    return loader.commit();
  }

  auto read_limits() {
    const Stats stats = open_at(target).stats();
    return std::tuple(stats.max_disk, stats.max_keys, stats.eviction, stats.log_retention);
  }

  const fs::path target = temp_dir.get_path() / "target";
};

TEST_F(RestoreLimitsTest, NewStoreInheritsSnapshotLimits) {
  restore_snapshot(dump_store_with_quotas());
  EXPECT_THAT(read_limits(), FieldsAre(16_MiB, 50, kLru, 1_MiB));
}

TEST_F(RestoreLimitsTest, OptionOverridesOnlyThatLimit) {
  const std::string snapshot = dump_store_with_quotas();
  EXPECT_EQ(restore_snapshot(snapshot, {.max_keys = 4}).evicted, 6);
  EXPECT_THAT(read_limits(), FieldsAre(16_MiB, 4, kLru, 1_MiB));

  fs::remove_all(target);
  restore_snapshot(snapshot, {.eviction = Eviction::allkeys_lfu});
  EXPECT_THAT(read_limits(), FieldsAre(16_MiB, 50, Eviction::allkeys_lfu, 1_MiB));

  fs::remove_all(target);
  restore_snapshot(snapshot, {.max_disk = unlimited, .max_keys = unlimited});
  EXPECT_THAT(read_limits(), FieldsAre(unlimited, unlimited, Eviction::noeviction, 1_MiB));
}

TEST_F(RestoreLimitsTest, ExistingStoreKeepsItsLimits) {
  open_at(target, {.max_keys = 99}).close();
  restore_snapshot(dump_store_with_quotas());
  EXPECT_THAT(read_limits(), FieldsAre(unlimited, 99, Eviction::noeviction, 64_MiB));
}

TEST_F(RestoreLimitsTest, RejectedLoadChangesNoLimit) {
  const std::string snapshot = dump_store_with_quotas();
  Store existing = open_at(target, {.max_keys = 1});
  existing.set("old", "value");
  existing.close();
  EXPECT_ERROR(restore_snapshot(snapshot, {.log_retention = 2_MiB}), Errc::full, "max_keys");
  EXPECT_THAT(read_limits(), FieldsAre(unlimited, 1, Eviction::noeviction, 64_MiB));
}

TEST_F(RestoreLimitsTest, RestoresEveryKeyOfFullStore) {
  for (const Eviction policy : {Eviction::noeviction, kLru}) {
    fs::remove_all(dir);
    fs::remove_all(target);
    Store source = open({.max_disk = 8_MiB, .eviction = policy});
    try {
      for (std::uint64_t index = 0; index < 9000; ++index) {
        source.set(make_key(index), make_random_bytes(index, 800) + std::string(700, 'v'));
      }
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), Errc::full);
    }
    ASSERT_LT(source.size(), 9000);
    EXPECT_THAT(restore_snapshot(dump_to_string(source)), FieldsAre(source.size(), 0, 0, 0, 0));
    Store restored = open_at(target);
    EXPECT_TRUE(are_equal(scan_contents(restored), scan_contents(source)));
    EXPECT_LE(restored.stats().used_disk, 8_MiB);
  }
}

}  // namespace
}  // namespace ttlstore::test::transfer
