// What processes that share a store see of each other.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/file.h>

#include <fstream>
#include <future>
#include <sstream>
#include <thread>

#include <ttlstore/check.hpp>
#include <ttlstore/snapshot.hpp>

#include "ipc/ipc_fixture.hpp"

namespace ttlstore::test {
namespace {

using ::testing::ElementsAre;
using SharingTest = IpcTest;

TEST_F(SharingTest, HandleWorksInForkedChildren) {
  Store store = open_live({.max_keys = 1000});
  store.set_limits({.max_keys = 2000});
  std::atomic<bool> is_done = false;
  const std::jthread load([&] {
    while (!is_done) store.increment("parent");
  });
  for (int count = 1; count <= 10 && !kSanitized; ++count) {
    ChildProcess child([&] {
      EXPECT_EQ(store.increment("child"), count);
      EXPECT_EQ(store.stats().max_keys, 2000);
      if (count % 2 == 0) store.close();
    });
    EXPECT_EQ(child.wait(), 0);
    EXPECT_EQ(store.get("child"), std::to_string(count));
  }
  is_done = true;
}

TEST_F(SharingTest, ChildThatMakesNoCallLeavesParentAlone) {
  Store store = open_blobs();
  store.set("k", "v");
  ChildProcess child([&] {
    store.close();
    EXPECT_ERROR(store.get("k"), Errc::closed, "");
    const Store destroyed = std::move(store);
  });
  EXPECT_EQ(child.wait(), 0);
  store.set("j", "v");
  EXPECT_EQ(store.list_processes().size(), 1);
  EXPECT_THAT(read_log_lines(), ElementsAre("SET k", "SET j"));
}

TEST_F(SharingTest, ChildInheritsNoOpenFileOfTheStore) {
  Store store = open_blobs();
  store.set("k", make_random_bytes(1, 1_MiB));
  ChildProcess child([&] {
    for (const fs::directory_entry& entry : fs::directory_iterator("/proc/self/fd")) {
      std::error_code ignored;
      EXPECT_NE(fs::read_symlink(entry, ignored).parent_path(), dir);
    }
    EXPECT_TRUE(store.contains("k"));
  });
  EXPECT_EQ(child.wait(), 0);
}

TEST_F(SharingTest, ChildDoesNotKeepDeadParentAlive) {
  Store store = open_blobs();
  const auto is_done = make_shared_with_children<std::atomic<bool>>();
  ChildProcess parent([&] {
    open_blobs().batch([&](Batch&) {
      if (::fork() != 0) ::raise(SIGKILL);
      ::_exit(wait_until([&] { return is_done->load(); }) ? 0 : 1);
    });
  });
  parent.wait();
  EXPECT_NO_THROW(store.set("k", "v"));
  *is_done = true;
}

TEST_F(SharingTest, StoppedHolderCausesTimeoutThatNamesIt) {
  open_blobs().close();
  ChildProcess child([&] {
    open_live().batch([](Batch& batch) {
      batch.set("child", "v");
      ::raise(SIGSTOP);
    });
  });
  child.wait();
  const std::string name = "process " + std::to_string(child.get_id()) + " on host";
  EXPECT_ERROR(open_live({}, 100ms), Errc::lock_timeout, name);
  // The first waiter has already spent the timeout.
  EXPECT_ERROR(open_live({}, 1h), Errc::lock_timeout, name);
  child.resume();
  EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(open_live().get("child"), "v");
}

TEST_F(SharingTest, StoppedCheckpointBlocksOnlyCheckpoints) {
  Store store = open_blobs();
  store.set("k", "v");
  ChildProcess child([&] {
    Store own = open_blobs();
    hooks->set_once("sync", ".mdb", [] { ::raise(SIGSTOP); });
    own.checkpoint();
  });
  child.wait();
  Store other = open_live({}, 100ms);
  other.set("k", "new");
  EXPECT_ERROR(other.checkpoint(), Errc::lock_timeout, "holds the maintenance lock");
  child.resume();
  EXPECT_EQ(child.wait(), 0);
  other.checkpoint();
  EXPECT_EQ(store.get("k"), "new");
}

TEST_F(SharingTest, StoppedIdleProcessBlocksNobody) {
  open_blobs().close();
  ChildProcess child([&] {
    Store own = open_blobs();
    own.set("k", "old");
    own.checkpoint();
    ::raise(SIGSTOP);
    EXPECT_EQ(own.get("k"), "new");
    expect_filled(own, 2000, 1000);
  });
  child.wait();
  Store store = open_live();
  store.set("k", "new");
  fill_store(store, 2000, 1000);
  store.compact();
  child.resume();
  EXPECT_EQ(child.wait(), 0);
}

TEST_F(SharingTest, SlowHolderCausesNoTimeout) {
  Store slow = open_live();
  Store waiter = open_live({}, 500ms);
  slow.set("k", "v");
  std::future<void> checkpoint;
  hooks->set_once("sync", ".mdb", [&] {
    checkpoint = std::async(std::launch::async, [&] { waiter.checkpoint(); });
    EXPECT_EQ(checkpoint.wait_for(1200ms), std::future_status::timeout);
  });
  slow.checkpoint();
  EXPECT_NO_THROW(checkpoint.get());
}

TEST_F(SharingTest, ShortBatchesDuringLoadCauseNoTimeout) {
  Store owner = open_live();
  Store waiter = open_live({}, 400ms);
  std::future<std::optional<std::string>> result;
  owner.get_or_compute("k", [&] {
    result = std::async(std::launch::async,
                        [&] { return waiter.get_or_compute("k", [] { return "waiter"; }); });
    for (int count = 0; count < 50; ++count)
      owner.batch([](Batch&) { std::this_thread::sleep_for(20ms); });
    return "owner";
  });
  EXPECT_EQ(result.get(), "owner");
}

TEST_F(SharingTest, OwnerAndWaiterWithEqualProcessIds) {
  open_blobs().close();
  const auto step = make_shared_with_children<std::atomic<int>>();
  // Runs `body` as process 1 of a new namespace.
  const auto run_in_container = [](const std::function<void()>& body) {
    return [body] {
      if (::unshare(CLONE_NEWPID) != 0) ::_exit(77);
      EXPECT_EQ(ChildProcess(body).wait(), 0);
    };
  };
  ChildProcess owner(run_in_container([&] {
    open_blobs().batch([&](Batch& batch) {
      batch.set("k", "lost");
      *step = 1;
      ::_exit(wait_until([&] { return *step == 2; }) ? 0 : 1);
    });
  }));
  ChildProcess waiter(run_in_container([&] {
    ASSERT_TRUE(wait_until([&] { return *step == 1; }));
    EXPECT_ERROR(open_live({}, 100ms), Errc::lock_timeout, "process 1 on host");
    *step = 2;
  }));
  const int status = waiter.wait();
  if (WEXITSTATUS(status) == 77) GTEST_SKIP() << "a PID namespace needs CAP_SYS_ADMIN";
  EXPECT_EQ(status, 0);
  EXPECT_EQ(owner.wait(), 0);
  EXPECT_FALSE(open_live().get("k"));
}

TEST_F(SharingTest, ExclusiveLockOfRelease1ExcludesBothWays) {
  Store store = open();
  const FileDescriptor descriptor(::open(dir.c_str(), O_RDONLY | O_CLOEXEC));
  EXPECT_NE(::flock(descriptor.get(), LOCK_EX | LOCK_NB), 0);
  store.close();
  ASSERT_EQ(::flock(descriptor.get(), LOCK_EX | LOCK_NB), 0);
  EXPECT_ERROR(open(), Errc::locked, "does not share it");
}

TEST_F(SharingTest, OpenJoinsLastWriterWhileItReleasesResources) {
  Store closer = open({.sync = Sync::no});
  closer.set("k", "v");
  ipc::Participant& participant = *store::get_engine(closer).coordinator.participant;
  participant.signal_event();  // A heartbeat shows that the event thread has started.
  ASSERT_TRUE(wait_until([&] { return participant.get_slot().heartbeat > 0; }));
  std::optional<Store> successor;
  // The close signals its event thread after its last write, and joins it before it unlocks the
  // directory. It first removes the listener, so each step of its I/O installs this one.
  const auto open_successor = [&] {
    hooks->set({});
    EXPECT_NO_THROW(successor.emplace(open_blobs()));
  };
  hooks->set([&](const std::string&) { participant.set_event_listener(open_successor); });
  closer.close();
  hooks->set({});
  ASSERT_TRUE(successor.has_value());
  EXPECT_EQ(successor->get("k"), "v");
  EXPECT_TRUE(successor->set("k", "new"));
  EXPECT_EQ(successor->list_processes().size(), 1);
  EXPECT_EQ(open_blobs().get("k"), "new");
}

TEST_F(SharingTest, DeletedControlFileAdmitsNoSecondOwner) {
  Store store = open();
  fs::remove(dir / ipc::kControlFileName);
  EXPECT_ERROR(open(), Errc::locked, "ttlstore.control is missing");
  EXPECT_TRUE(store.set("k", "v"));
}

TEST_F(SharingTest, CopyWithHeldLocksOpensAsAfterReboot) {
  Store store = open_blobs();
  store.set("k", "v");
  fs::path image;
  store.batch([&](Batch&) { image = copy_crash_image(); });
  EXPECT_TRUE(open_at(image).set("k", "copy"));
  EXPECT_EQ(store.get("k"), "v");
}

TEST_F(SharingTest, HardLinkedBackupReceivesNoWrite) {
  Store first = open_blobs();
  Store second = open_blobs();
  first.set("a", "1");
  second.set("b", "1");
  fs::copy(dir, sibling, fs::copy_options::recursive | fs::copy_options::create_hard_links);
  for (Store* store : {&first, &second, &first}) store->increment("b");
  EXPECT_EQ(second.get("b"), "4");
  EXPECT_EQ(open({.read_only = true}).get("b"), "4");
  EXPECT_EQ(open_at(sibling).get("b"), "1");
}

TEST_F(SharingTest, SyncAcceptsSegmentThatAnotherHandleReplaced) {
  Store survivor = open_blobs();
  Store closer = open_blobs();
  closer.set("k", "v");
  survivor.sync();
  fs::copy(dir, sibling, fs::copy_options::recursive | fs::copy_options::create_hard_links);
  clock->advance(2s);  // The close then writes the time to the segment's header.
  closer.close();
  ASSERT_EQ(fs::hard_link_count(find_files(".log").back()), 1);
  fs::remove_all(sibling);
  EXPECT_NO_THROW(survivor.sync());
  EXPECT_TRUE(survivor.set("k", "new"));
}

TEST_F(SharingTest, StatsAndLimitsAreStoreWide) {
  Store first = open();
  Store second = open();
  fill_store(first, 100, 10);
  EXPECT_TRUE(first.get(make_key(0)) && second.get(make_key(1)) && !second.get("absent"));
  second.set_limits({.max_keys = 50, .eviction = Eviction::allkeys_lru});
  first.set("k", "v");
  second.close();
  Store reader = open({.read_only = true});
  for (Store* store : {&first, &reader}) {
    const Stats stats = store->stats();
    EXPECT_THAT(
        (std::array{stats.keys, stats.evicted_keys, stats.keyspace_hits, stats.keyspace_misses}),
        ElementsAre(50, 51, 2, 1));
    EXPECT_THAT(store->list_processes(),
                ElementsAre(::testing::Field(&ProcessInfo::process_id, ::getpid())));
  }
}

TEST_F(SharingTest, ReadsOfOneHandleProtectKeysFromAnother) {
  Store writer = open_blobs({.max_keys = 500, .eviction = Eviction::allkeys_lru});
  Store reader = open_blobs();
  fill_store(writer, 50, 10);
  int miss_count = 0;
  for (std::uint64_t key = 50; key < 3000; ++key) {
    writer.set(make_key(key), "v");
    miss_count += reader.get(make_key(key % 50)) ? 0 : 1;
  }
  EXPECT_EQ(miss_count, 0);
}

TEST_F(SharingTest, SurvivorExpiresKeysOfKilledWriterOnce) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers do not support a fork with threads";
  Store first = open_live();
  Store second = open_live();
  ChildProcess child([&] {
    Store own = open_blob_store(open_directory(dir, false), {.clock = clock});
    clock->set(std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now()));
    own.set("k", "v", 100ms);
    ::raise(SIGKILL);
  });
  child.wait();
  EXPECT_TRUE(wait_until([&] { return read_log_lines().size() > 1; }));
  EXPECT_FALSE(first.get("k") || second.get("k"));
  EXPECT_THAT(read_log_lines(), ElementsAre("SET k", "DEL k expired-active"));
}

TEST_F(SharingTest, IdleHandleReleasesFilesThatAnotherDeletes) {
  Store idle = open_live();
  fill_store(idle, 200, 10_KiB);
  idle.checkpoint();
  expect_filled(idle, 200, 10_KiB);
  Store other = open_live();
  other.clear();
  other.compact();
  const auto maps_deleted_file = [&] {
    std::istringstream maps(
        (std::ostringstream() << std::ifstream("/proc/self/maps").rdbuf()).str());
    for (std::string line; std::getline(maps, line);) {
      if (line.contains(dir.string()) && line.ends_with("(deleted)")) return true;
    }
    return false;
  };
  EXPECT_TRUE(wait_until(std::not_fn(maps_deleted_file)));
}

TEST_F(SharingTest, SegmentsGrowWhenHandlesAlternate) {
  std::array stores{open_blobs(), open_blobs(), open_blobs()};
  for (std::uint64_t index = 0; index < 8000; ++index)
    stores.at(index * 16 / 8000 % 3).set(make_key(index), make_random_bytes(index, 1000));
  EXPECT_LT(find_files(std::string(log::kSegmentExtension)).size(), 16);
}

TEST_F(SharingTest, HandleCountsFilesThatAnotherChanged) {
  Store idle = open_blobs({.max_disk = 64_MiB});
  Store busy = open_blobs();
  // The last count is more than the FileChangeLog holds.
  for (const std::uint64_t file_count : {1, 3, 100}) {
    for (std::uint64_t index = 0; index < file_count; ++index)
      stream_value(busy, make_key(index), make_random_bytes(index, 300_KiB));
    busy.compact();
    idle.set("takes the lock", "v");
    std::uint64_t expected_bytes = 0;
    for (const fs::path& file : find_files(".blob"))
      expected_bytes += round_up(fs::file_size(file), 4_KiB);
    EXPECT_EQ(store::get_engine(idle).directory.get_blob_bytes(), expected_bytes);
  }
}

TEST_F(SharingTest, PeriodicSyncCoversEveryHandle) {
  std::array stores{open_live(), open_live()};
  store::Engine& engine = store::get_engine(stores[0]);
  for (int round = 0; round < 2; ++round) {
    stores[0].set("once", "v");
    const log::Address end = engine.get_log_end().address;
    // The first round has a writer that never pauses, and the second has none.
    EXPECT_TRUE(wait_until([&] {
      if (round == 0) stores[1].set("continuous", "v");
      return engine.coordinator.control.log.synced_address >= end;
    }));
  }
}

TEST_F(SharingTest, IdleSurvivorSyncsTheWriteOfAProcessThatEnds) {
  Store survivor = open_live();
  survivor.set("own", "v");
  survivor.sync();
  ChildProcess child([&] {
    Store store = open_live();
    store.set("k", "v");
    ::raise(SIGKILL);
  });
  child.wait();
  const ipc::LogState& log = store::get_engine(survivor).coordinator.control.log;
  EXPECT_TRUE(wait_until([&] { return log.synced_address > log.append_start; }));
}

TEST_F(SharingTest, StoppedLoaderCausesOneLongWait) {
  Store store = open_live();
  ChildProcess child([&] {
    open_live().get_or_compute("k", [] {
      ::raise(SIGSTOP);
      return "child";
    });
  });
  child.wait();
  const auto load = [&] { return store.get_or_compute("k", [] { return "parent"; }); };
  const auto measure_timeout = [&] {
    const auto start = std::chrono::steady_clock::now();
    EXPECT_ERROR(load(), Errc::lock_timeout, "the load of this key");
    return std::chrono::steady_clock::now() - start;
  };
  const auto first_wait = measure_timeout();
  EXPECT_LT(measure_timeout(), first_wait / 2);
  child.resume();
  EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(load(), "child");
}

TEST_F(SharingTest, LoadReplacesContentsUnderOtherWriters) {
  Store source = open_at(sibling);
  fill_store(source, 3000, 1000);
  source.set("blob", make_random_bytes(0, 600_KiB));
  std::stringstream snapshot;
  dump(source, snapshot);
  Store writer = open_blobs();
  writer.set("old", make_random_bytes(1, 10_KiB));
  Load load(dir, {.clock = clock}, {.mode = LoadMode::replace});
  load.add_snapshot(snapshot);
  load.commit();
  writer.set("new", make_random_bytes(2, 10_KiB));
  EXPECT_FALSE(writer.get("old"));
  writer.compact();
  expect_filled(writer, 3000, 1000);
  EXPECT_EQ(open({.read_only = true}).size(), 3002);
  EXPECT_THAT(check(dir).damage, ::testing::IsEmpty());
}

class SharedLoaderTest : public IpcTest {
 protected:
  // Starts `second`'s call for the key while `first`'s loader is running.
  std::optional<std::string> race_loaders(const Loader& first_loader) {
    std::future<std::optional<std::string>> waiter;
    try {
      first.get_or_compute("k", [&] {
        waiter = std::async(std::launch::async,
                            [&] { return second.get_or_compute("k", [] { return "second"; }); });
        EXPECT_TRUE(wait_until([&] {
          return std::ranges::any_of(
              store::get_engine(first).coordinator.control.loads,
              [](const ipc::LoadEntry& entry) { return entry.has_waiter.load(); });
        }));
        return first_loader();
      });
    } catch (const std::range_error&) {
      // The waiter's result shows what followed.
    }
    return waiter.get();
  }

  Store first = open_blobs();
  Store second = open_blobs();
};

TEST_F(SharedLoaderTest, WaiterGetsValue) {
  EXPECT_EQ(race_loaders([] { return "first"; }), "first");
}

TEST_F(SharedLoaderTest, WaiterGetsAbsence) {
  EXPECT_EQ(race_loaders([] { return std::nullopt; }), std::nullopt);
}

TEST_F(SharedLoaderTest, WaiterTakesOverAfterException) {
  EXPECT_EQ(race_loaders([]() -> std::optional<std::string> { throw std::range_error("failed"); }),
            "second");
}

TEST_F(SharedLoaderTest, WaiterTakesOverAfterDeath) {
  ChildProcess child([&] {
    open_blobs().get_or_compute("k", [] {
      ::raise(SIGSTOP);
      return "child";
    });
  });
  child.wait();
  auto waiter = std::async(std::launch::async,
                           [&] { return second.get_or_compute("k", [] { return "second"; }); });
  EXPECT_EQ(waiter.wait_for(100ms), std::future_status::timeout);
  child.kill();
  EXPECT_EQ(waiter.get(), "second");
}

TEST_F(SharedLoaderTest, OtherHandleSupersedesLoaderAndCachedMiss) {
  const std::array<std::function<void()>, 4> invalidations{
      [&] { second.erase("k"); }, [&] { second.erase_matching("k*"); }, [&] { second.clear(); },
      [&] {
        second.set("k", "v");
        second.erase("k");
      }};
  for (const auto& invalidate : invalidations) {
    first.get_or_compute("k", [&] {
      invalidate();
      return "stale";
    });
    EXPECT_FALSE(second.get("k"));
    first.get_or_compute("k", [] { return std::nullopt; });
    invalidate();
    EXPECT_EQ(first.get_or_compute("k", [] { return "fresh"; }), "fresh");
    first.erase("k");
  }
}

}  // namespace
}  // namespace ttlstore::test
