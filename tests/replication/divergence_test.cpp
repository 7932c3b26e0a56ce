// A target with changes that its source lacks. Each test runs with the source's log intact, and
// with it trimmed, so that only the manifest can detect the divergence.
#include "replication/replication_fixture.hpp"

namespace ttlstore::test {
namespace {

class DivergenceTest : public ReplicationTest, public ::testing::WithParamInterface<bool> {
 protected:
  // Opens the store, sets `count` keys, and closes it.
  void write_keys(const fs::path& path, std::uint64_t count) {
    Store store = open_at(path);
    const std::string value = std::to_string(++writers_);
    for (std::uint64_t key = 0; key < count; ++key) store.set(make_key(key), value);
    if (count > 0 && GetParam()) trim_log(store);
  }

  void replicate(const fs::path& from, const fs::path& to) {
    Replica replica = open_replica_at(to);
    catch_up(replica, from);
  }

  void expect_diverged_until_reseed(const fs::path& from, const fs::path& to,
                                    std::string_view cause) {
    const StoreContents before = read_store_contents(to);
    const StoreContents expected = read_store_contents(from);
    const Role role = open_at(to, {.read_only = true}).stats().role;
    {
      Replica replica = open_replica_at(to, {.max_keys = 1000});
      EXPECT_ERROR(catch_up(replica, from), Errc::diverged, cause);
      EXPECT_ERROR(resync_from(replica, dump_for_replica(from)), Errc::diverged, "");
    }
    EXPECT_EQ(read_store_contents(to), before);
    const Stats untouched = open_at(to, {.read_only = true}).stats();
    EXPECT_EQ(untouched.role, role);
    EXPECT_EQ(untouched.max_keys, role == Role::primary ? unlimited : 1000);

    const fs::path by_stream = temp_dir.get_path() / "by-stream";
    fs::copy(to, by_stream);
    Replica other = open_replica_at(by_stream);
    resync_from(other, dump_for_replica(from), true);
    EXPECT_EQ(read_store_contents(by_stream), expected);

    Store reader = open_at(to, {.read_only = true});
    Replica replica = open_replica_at(to);
    EXPECT_EQ(catch_up(replica, from, {.reseed = true}), kResynced);
    EXPECT_EQ(catch_up(replica, from), kResumed);
    EXPECT_EQ(read_store_contents(to), expected);
    EXPECT_EQ(read_store_contents(from), expected);
    EXPECT_EQ(reader.size(), expected.items.size());
    for (const auto& [key, item] : expected.items) EXPECT_EQ(reader.get_with_deadline(key), item);
  }

  // Leaves the target ten changes ahead of a source that has lost them.
  void lose_replicated_changes(bool were_synced) {
    write_keys(dir, 5);
    Store source = open({.sync = Sync::no});
    source.sync();
    const fs::path on_disk = copy_crash_image();
    fill_store(source, 10, 10);
    replicate(dir, target);
    if (were_synced) {
      source.sync();
      replicate(dir, target);
    }
    source.close();
    restore_files(dir, on_disk);
  }

 private:
  int writers_ = 0;
};

TEST_P(DivergenceTest, RejectsUnrelatedTarget) {
  write_keys(dir, 10);
  write_keys(target, 5);
  expect_diverged_until_reseed(dir, target, "another store");
}

TEST_P(DivergenceTest, RejectsRecreatedEmptySource) {
  write_keys(dir, 10);
  replicate(dir, target);
  fs::remove_all(dir);
  write_keys(dir, 0);
  expect_diverged_until_reseed(dir, target, "another store");
}

TEST_P(DivergenceTest, RejectsSourceRestoredFromOlderCopy) {
  write_keys(dir, 5);
  const fs::path backup = copy_crash_image();
  write_keys(dir, 10);
  replicate(dir, target);
  restore_files(dir, backup);
  expect_diverged_until_reseed(dir, target, "older copy");
}

TEST_P(DivergenceTest, RejectsRestoredSourceWithHigherSequence) {
  write_keys(dir, 5);
  const fs::path backup = copy_crash_image();
  write_keys(dir, 10);
  replicate(dir, target);
  restore_files(dir, backup);
  write_keys(dir, 50);
  expect_diverged_until_reseed(dir, target, "older copy");
}

TEST_P(DivergenceTest, RejectsSourceThatLostKeysInRepair) {
  write_keys(dir, 200);
  open().compact();
  replicate(dir, target);
  fs::remove(find_files(".mdb").front());
  ASSERT_LT(repair(dir).kept_keys, 200);
  expect_diverged_until_reseed(dir, target, "in a repair");
}

TEST_P(DivergenceTest, RejectsFormerPrimaryWithUnreplicatedWrites) {
  write_keys(dir, 5);
  replicate(dir, target);
  open_at(target).promote();
  write_keys(dir, 1);
  write_keys(target, 20);
  expect_diverged_until_reseed(target, dir, "that the source lacks");
}

TEST_P(DivergenceTest, AcceptsFormerPrimaryWithoutUnreplicatedWrites) {
  write_keys(dir, 5);
  replicate(dir, target);
  open_at(target).promote();
  write_keys(dir, 0);
  write_keys(target, 20);
  replicate(target, dir);
  EXPECT_EQ(read_store_contents(dir), read_store_contents(target));
}

TEST_P(DivergenceTest, RejectsPromotedReplicaFollowingFormerSource) {
  write_keys(dir, 5);
  replicate(dir, target);
  open_at(target).promote();
  write_keys(target, 1);
  write_keys(dir, 20);
  expect_diverged_until_reseed(dir, target, "has been promoted");
}

// Even though the failed primary had not synced the change that only the sibling has.
TEST_P(DivergenceTest, RejectsSiblingAheadOfPromotedReplica) {
  Store source = open({.sync = Sync::no});
  fill_store(source, 5, 10);
  replicate(dir, target);
  source.set("only the sibling's", "v");
  replicate(dir, sibling);
  open_at(target).promote();
  write_keys(target, 20);
  expect_diverged_until_reseed(target, sibling, "is ahead");
}

TEST_P(DivergenceTest, RejectsSwappedArguments) {
  write_keys(dir, 5);
  replicate(dir, target);
  write_keys(dir, 10);
  expect_diverged_until_reseed(target, dir, "swapped");
}

// No data would be lost, but the application's primary would become a replica.
TEST_P(DivergenceTest, RejectsSwappedArgumentsAtEqualSequence) {
  write_keys(dir, 5);
  replicate(dir, target);
  expect_diverged_until_reseed(target, dir, "swapped");
}

TEST_P(DivergenceTest, RejectsSameDirectoryEvenWithReseed) {
  write_keys(dir, 5);
  const StoreContents before = read_store_contents(dir);
  fs::create_directory_symlink(dir, target);
  {
    Replica replica = open_replica_at(dir);
    EXPECT_ERROR(catch_up(replica, target), Errc::invalid_argument, "");
    EXPECT_ERROR(catch_up(replica, dir, {.reseed = true}), Errc::invalid_argument, "");
  }
  EXPECT_EQ(read_store_contents(dir), before);
  EXPECT_EQ(open().stats().role, Role::primary);
}

TEST_P(DivergenceTest, RejectsMissingSourceEvenWithReseed) {
  write_keys(target, 5);
  const StoreContents before = read_store_contents(target);
  Replica replica = open_replica_at(target);
  EXPECT_ERROR(catch_up(replica, dir, {.reseed = true}), Errc::not_a_store, "");
  EXPECT_EQ(read_store_contents(target), before);
}

TEST_P(DivergenceTest, RejectsStaleSnapshot) {
  write_keys(dir, 5);
  const std::string stale = dump_for_replica(dir);
  write_keys(dir, 10);
  replicate(dir, target);
  Replica replica = open_replica_at(target);
  EXPECT_ERROR(resync_from(replica, stale), Errc::diverged, "");
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_P(DivergenceTest, RejectsDuplicateSnapshotOfUnsyncedSource) {
  Store source = open({.sync = Sync::no});
  source.set("erased", "v");
  const std::string stream = dump_for_replica(dir);
  source.erase("erased");
  replicate(dir, target);
  Replica replica = open_replica_at(target);
  EXPECT_ERROR(resync_from(replica, stream), Errc::diverged, "older");
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_P(DivergenceTest, RejectsFormerPrimaryOlderThanAllRetainedTerms) {
  write_keys(dir, 5);
  replicate(dir, target);
  open_at(target).promote();
  open_at(target).set("k", "v");
  replicate(target, sibling);
  write_keys(dir, 1);
  for (int open_count = 0; open_count < 260; ++open_count) open_at(target).set("k", "v");
  write_keys(target, 1);
  expect_diverged_until_reseed(target, dir, "too far behind");
  replicate(target, sibling);  // A direct replica may be this far behind.
  EXPECT_EQ(read_store_contents(sibling), read_store_contents(target));
}

TEST_P(DivergenceTest, RejectsRepairedReplicaOfRepairedSource) {
  write_keys(dir, 200);
  open().compact();  // A repair would rebuild the deleted table from retained log.
  replicate(dir, target);
  fs::remove(find_files(".mdb").front());
  const fs::path source = std::exchange(dir, target);
  fs::remove(find_files(".mdb").front());
  for (const fs::path& each : {source, target}) ASSERT_GT(repair(each).lost_keys, 0);
  expect_diverged_until_reseed(source, target, "repair");
}

TEST_P(DivergenceTest, RejectsRepairedReplicaAsSourceEvenWithReseed) {
  write_keys(dir, 200);
  replicate(dir, target);
  replicate(target, sibling);
  const StoreContents before = read_store_contents(sibling);
  dir = target;
  fs::remove(find_files(".mdb").front());
  ASSERT_GT(repair(target).lost_keys, 0);
  Replica replica = open_replica_at(sibling);
  EXPECT_ERROR(catch_up(replica, target, {.reseed = true}), Errc::invalid_argument, "repair");
  open_at(target).promote();
  EXPECT_ERROR(catch_up(replica, target), Errc::diverged, "repair");
  EXPECT_EQ(read_store_contents(sibling), before);
}

TEST_P(DivergenceTest, RejectsBackupOfTargetAsSource) {
  write_keys(dir, 5);
  expect_diverged_until_reseed(copy_crash_image(), dir, "swapped");
}

TEST_P(DivergenceTest, ResumesWhenPossibleDespiteReseed) {
  write_keys(dir, 5);
  replicate(dir, target);
  Replica replica = open_replica_at(target);
  EXPECT_EQ(catch_up(replica, dir, {.reseed = true}), kResumed);
}

TEST_P(DivergenceTest, ResyncsAfterPrimaryLosesUnsyncedWrites) {
  for (const std::uint64_t new_changes : {0, 3, 10, 50}) {
    SCOPED_TRACE(new_changes);
    lose_replicated_changes(false);
    write_keys(dir, new_changes);
    Replica replica = open_replica_at(target);
    EXPECT_EQ(catch_up(replica, dir), kResynced);
    EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
  }
}

// The target has synced its copy of the lost changes, which must not count as the source's sync.
TEST_P(DivergenceTest, ChainResyncsAfterPrimaryLosesUnsyncedWrites) {
  lose_replicated_changes(false);
  replicate(target, sibling);
  write_keys(dir, 3);
  replicate(dir, target);
  replicate(target, sibling);
  EXPECT_EQ(read_store_contents(sibling), read_store_contents(dir));
}

TEST_P(DivergenceTest, RejectsSourceThatLostSyncedWrites) {
  lose_replicated_changes(true);
  write_keys(dir, 50);
  expect_diverged_until_reseed(dir, target, "synced");
}

INSTANTIATE_TEST_SUITE_P(Log, DivergenceTest, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "trimmed" : "intact"; });

}  // namespace
}  // namespace ttlstore::test
