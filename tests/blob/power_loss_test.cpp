// Power losses while blobs are written, evicted, relocated and deleted.
#include <set>

#include "blob/blob_fixture.hpp"
#include "fault/power_loss/simulated_disk.hpp"
#include "recovery/integrity_check.hpp"
#include "recovery/open_store.hpp"

namespace ttlstore::test {
namespace {

using Crash = SimulatedDisk::Crash;
using Checksums = std::map<std::string, std::uint64_t>;

// Returns the recovered sequence number, and the checksum of each value.
std::pair<std::uint64_t, Checksums> recover_from_power_loss(SimulatedDisk& disk,
                                                            std::uint64_t seed) {
  SimulatedDisk crashed_disk(disk, Crash::power_loss, seed);
  EXPECT_THAT(store::check(*crashed_disk.open()).damage, ::testing::IsEmpty());
  Store store(open_deterministic(crashed_disk.open(), {}, {.is_temporary = true}));
  Checksums checksums;
  for (const auto& [key, item] : scan_contents(store))
    checksums[key] = compute_checksum(item.value);
  return {store.stats().sequence, std::move(checksums)};
}

TEST(BlobPowerLossTest, TornBlobEndsLogAndSyncedBlobSurvives) {
  SimulatedDisk disk(FileSystem::in_place);
  Store store = open_blob_store(disk.open(), {.max_disk = 16_MiB, .sync = Sync::no});
  store.set("synced", make_random_bytes(0, 10_KiB));
  stream_value(store, "streamed", make_random_bytes(0, 600_KiB));
  store.sync();
  store.set("unsynced", make_random_bytes(1, 10_KiB));
  store.set("later", "v");
  std::set<std::uint64_t> sequences;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const auto [sequence, checksums] = recover_from_power_loss(disk, seed);
    EXPECT_GE(sequence, 2);
    EXPECT_EQ(checksums.size(), sequence);
    sequences.insert(sequence);
  }
  EXPECT_THAT(sequences, ::testing::IsSupersetOf({2UL, 4UL}));
}

class FullCachePowerLossTest : public ::testing::TestWithParam<Sync> {};

TEST_P(FullCachePowerLossTest, KeepsPrefixWhenFilesAreDeleted) {
  // By sequence number. A DEL has no checksum.
  std::map<std::uint64_t, std::pair<std::string, std::optional<std::uint64_t>>> changes;
  const auto record_removal = [&](Store&, const Change& change) {
    changes[change.sequence] = {std::string(change.key), std::nullopt};
  };
  SimulatedDisk disk(FileSystem::in_place);
  Store store = open_blob_store(disk.open(), {.max_disk = 4_MiB,
                                              .eviction = Eviction::allkeys_lru,
                                              .sync = GetParam(),
                                              .on_removal = record_removal});
  TestRandom random(static_cast<std::uint64_t>(GetParam()));
  std::vector<std::pair<std::uint64_t, Checksums>> recovered;
  std::uint64_t synced_sequence = 0;
  bool follows_deletion = false;
  disk.on_step = [&](const std::string& step) {
    const bool is_deletion = (step.starts_with("remove") || step.starts_with("rename")) &&
                             (step.ends_with(".blob") || step.ends_with(".recycled"));
    if (!std::exchange(follows_deletion, is_deletion) && !random.one_in(150)) return;
    EXPECT_NO_THROW(
        EXPECT_GE(recovered.emplace_back(recover_from_power_loss(disk, random.next())).first,
                  synced_sequence))
        << step;
  };
  for (std::uint64_t step = 0; step < 500 && !HasFailure(); ++step) {
    const std::string key = make_key(random.next_below(random.one_in(3) ? 40 : 1000));
    if (store.get(key) && !random.one_in(4)) continue;
    const std::string value = make_blob_value(random.one_in(4) ? 2 * step + 1 : 2 * step,
                                              1_KiB + random.next_below(50_KiB));
    store.set(key, value);
    const std::uint64_t sequence = store.stats().sequence;
    changes[sequence] = {key, compute_checksum(value)};
    if (GetParam() == Sync::always) synced_sequence = sequence;
    if (random.one_in(20)) collect_blobs(store);
  }
  disk.on_step = nullptr;
  EXPECT_GT(store.stats().evicted_keys, 100);
  EXPECT_GT(recovered.size(), 15);

  for (const auto& [sequence, checksums] : recovered) {
    Checksums expected;
    for (const auto& [number, change] : changes) {
      if (number > sequence) break;
      expected.erase(change.first);
      if (change.second) expected[change.first] = *change.second;
    }
    EXPECT_TRUE(checksums == expected) << sequence;
  }
}

INSTANTIATE_TEST_SUITE_P(Sync, FullCachePowerLossTest, ::testing::Values(Sync::no, Sync::always),
                         [](const auto& test) { return test.param == Sync::no ? "no" : "always"; });

TEST(BlobPowerLossTest, UpgradeOfFormat1LosesNothing) {
  SimulatedDisk disk(FileSystem::in_place);
  write_files(disk.get_path(), read_files(fs::path(TTLSTORE_DATA) / "format-1"));
  disk.mark_all_synced();
  TestRandom random(1);
  disk.on_step = [&](const std::string& step) {
    SimulatedDisk crashed_disk(disk, Crash::power_loss, random.next());
    if (!fs::exists(crashed_disk.get_path())) return;  // Its parent was not synced yet.
    const CheckReport report = store::check(*crashed_disk.open());
    EXPECT_THAT(report.damage, ::testing::IsEmpty()) << step;
    EXPECT_GE(report.keys, 2498) << step;
    if (step.ends_with(".blob")) {
      EXPECT_EQ(store::load_manifest(*crashed_disk.open()).format_version, 2) << step;
    }
  };
  Store store = open_blob_store(disk.open(), {.max_disk = 16_MiB});
  store.set("blob", make_random_bytes(0, 10_KiB));
  store.close();
}

}  // namespace
}  // namespace ttlstore::test
