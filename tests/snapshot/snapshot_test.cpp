#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <set>
#include <sstream>

#include "support/contents.hpp"

namespace ttlstore::test::transfer {
namespace {

using ::testing::FieldsAre;

Contents read_entries(Snapshot snapshot) {
  Contents contents;
  snapshot.for_each([&](const Entry& entry) {
    const Item item{std::string(entry.value), entry.deadline};
    EXPECT_TRUE(contents.emplace(entry.key, item).second) << "duplicate key";
  });
  return contents;
}

class SnapshotTest : public StoreTest {
 protected:
  static std::string dump_to_string(Store& store) {
    std::ostringstream out;
    dump(store, out);
    return out.str();
  }
};

TEST_F(SnapshotTest, IsIsolatedFromLaterWrites) {
  Store store = open({.max_memory = 256_KiB});
  set_all(store, make_numbered_entries(0, 3000, 100, 1));
  store.checkpoint();
  set_all(store, make_numbered_entries(2000, 2000, 100, 2));
  store.erase(make_key(7));
  store.expire(make_key(8), 1h);
  const Contents expected = scan_contents(store);
  const std::uint64_t sequence = store.stats().sequence;
  Snapshot by_handle = Snapshot::take(store);
  Snapshot by_directory = Snapshot::take(dir, {.clock = clock});

  set_all(store, make_numbered_entries(0, 5000, 100, 3));
  store.compact();
  store.clear();
  store.compact();
  EXPECT_EQ(by_handle.info().position.sequence, sequence);
  EXPECT_EQ(by_handle.info().position, by_directory.info().position);
  EXPECT_EQ(by_handle.size(), expected.size());
  EXPECT_TRUE(are_equal(read_entries(std::move(by_handle)), expected));
  EXPECT_TRUE(are_equal(read_entries(std::move(by_directory)), expected));
}

TEST_F(SnapshotTest, EvaluatesDeadlinesAtSnapshotTime) {
  Store store = open();
  store.set("a:gone", "v", 1s);
  store.set("a:later", "v", 2s);
  store.set("b", "v");
  clock->advance(1s);
  Snapshot snapshot = Snapshot::take(store, {.match = "a:*"});
  Snapshot for_replica = Snapshot::take(store, {.for_replica = true});
  clock->advance(1h);

  EXPECT_EQ(snapshot.info().taken_at, kStartTime + 1s);
  EXPECT_THAT(snapshot.for_each([](const Entry& entry) { EXPECT_EQ(entry.key, "a:later"); }),
              FieldsAre(1, 1, 1));
  EXPECT_EQ(read_entries(std::move(for_replica)).size(), 3);
  EXPECT_ERROR(Snapshot::take(store, {.match = "a", .for_replica = true}), Errc::invalid_argument,
               "");
}

TEST_F(SnapshotTest, LoadSkipsKeysThatExpiredSinceDump) {
  Store source = open();
  source.set("minute", "v", 1min);
  source.set("hour", "v", 1h);
  std::istringstream in(dump_to_string(source));
  clock->advance(2min);

  Store target = open_at(temp_dir.get_path() / "target");
  Load loader(target);
  const SnapshotInfo info = loader.add_snapshot(in);
  EXPECT_EQ(info.taken_at, kStartTime);
  EXPECT_EQ(info.position.sequence, 2);
  EXPECT_THAT(loader.commit(), FieldsAre(1, 1, 0, 0, 0));
  EXPECT_TRUE(are_equal(scan_contents(target), {{"hour", {"v", kStartTime + 1h}}}));
}

TEST_F(SnapshotTest, ReportsProgressAndStreamErrors) {
  Store store = open();
  fill_store(store, 1000, 10);
  std::pair<std::uint64_t, std::uint64_t> last;
  std::ostringstream out;
  dump(store, out, {.on_progress = [&](auto done, auto total) { last = {done, total}; }});
  EXPECT_THAT(last, FieldsAre(1000, 1000));

  std::ofstream full("/dev/full");
  EXPECT_THROW(dump(store, full), Error);
}

TEST_F(SnapshotTest, RejectsEveryTruncationAndBitFlip) {
  Store source = open_at(temp_dir.get_path() / "source");
  set_all(source, make_numbered_entries(0, 4, 10, 1));
  source.set("text", std::string(200, 't'), 1h);
  const std::string valid = dump_to_string(source);
  Store target = open();
  target.set("old", "value");

  const auto expect_rejected = [&](const std::string& bytes, const std::string& change) {
    std::istringstream in(bytes);
    Load loader(target, {.mode = LoadMode::replace});
    try {
      loader.add_snapshot(in);
      ADD_FAILURE() << "accepted " << change;
    } catch (const Error& error) {
      EXPECT_TRUE(error.code() == Errc::bad_input || error.code() == Errc::newer_format) << change;
      EXPECT_THROW(loader.commit(), Error) << change;
    }
  };
  for (std::size_t offset = 0; offset < valid.size(); ++offset) {
    expect_rejected(valid.substr(0, offset), "truncation at " + std::to_string(offset));
    for (const int mask : {0x01, 0xff}) {
      std::string flipped = valid;
      flipped[offset] = static_cast<char>(flipped[offset] ^ mask);
      expect_rejected(flipped, "a flip at " + std::to_string(offset));
    }
  }
  expect_rejected(valid + "x", "a byte after the end");
  EXPECT_EQ(target.stats().sequence, 1);
  EXPECT_TRUE(are_equal(scan_contents(target), {{"old", {"value", {}}}}));
}

TEST_F(SnapshotTest, DumpsAreConsistentWithConcurrentWriterProcess) {
  constexpr std::uint64_t kAccounts = 500;
  constexpr std::int64_t kInitialBalance = 1000;
  constexpr std::uint64_t kBatchesPerRound = 300;
  {
    Store store = open();
    for (std::uint64_t index = 0; index < kAccounts; ++index)
      store.increment(make_key(index), kInitialBalance);
  }
  const pid_t writer = ::fork();
  if (writer == 0) {
    [&]() noexcept {  // An exception must not unwind into the parent's tests.
      ::alarm(300);
      Store store = open({.max_memory = 64_KiB, .log_retention = 0});
      Random random(1);
      for (std::uint64_t number = 1;; ++number) {
        store.batch([&](Batch& batch) {
          const auto amount = static_cast<std::int64_t>(random.next() % 100);
          batch.increment(make_key(random.next() % kAccounts), -2 * amount);
          batch.increment(make_key(random.next() % kAccounts), amount);
          batch.increment(make_key(random.next() % kAccounts), amount);
          if (number % kBatchesPerRound == 0) batch.increment("rounds", 1);
        });
        if (number % kBatchesPerRound == kBatchesPerRound / 2) store.checkpoint();
        if (number % kBatchesPerRound == 0) store.compact();
      }
    }();
  }

  std::set<std::uint64_t> sequences;
  const bool is_complete = wait_until([&] {
    std::stringstream bytes;
    Snapshot snapshot = Snapshot::take(dir);
    sequences.insert(snapshot.info().position.sequence);
    snapshot.write(bytes);
    const TempDirectory copy_directory;
    Store copy = open_at(copy_directory.get_path());
    load(copy, bytes);
    std::int64_t total = 0;
    for (std::uint64_t index = 0; index < kAccounts; ++index) {
      total += std::stoll(copy.get(make_key(index)).value_or("none"));
    }
    EXPECT_EQ(total, kAccounts * kInitialBalance);
    return HasFailure() || (sequences.size() >= 40 && copy.increment("rounds", 0) >= 20);
  });
  ::kill(writer, SIGKILL);
  int status = 0;
  ::waitpid(writer, &status, 0);
  EXPECT_TRUE(is_complete);
  EXPECT_EQ(WTERMSIG(status), SIGKILL);
}

}  // namespace
}  // namespace ttlstore::test::transfer
