#include <thread>

#include "log/group_commit.hpp"
#include "runtime/distributed_shared_mutex.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

TEST(LockingTest, ReadLockExcludesWriters) {
  DistributedSharedMutex mutex;
  std::array<std::uint64_t, 32> words{};
  std::atomic<std::uint64_t> read_count = 0;
  std::atomic<std::uint64_t> torn_read_count = 0;
  std::atomic<std::uint64_t> write_count = 0;
  const auto is_done = [&] { return read_count > 20'000 && write_count > 20'000; };
  const auto write = [&] {
    for (; !is_done(); ++write_count) {
      const std::lock_guard lock(mutex);
      for (std::uint64_t& word : words) ++word;
    }
  };
  const auto read = [&] {
    while (!is_done()) {
      const DistributedSharedMutex::ReadLock read_lock(mutex);
      if (!read_lock) continue;
      ++read_count;
      if (std::ranges::count(words, words.front()) != std::ssize(words)) ++torn_read_count;
    }
  };
  {
    const std::array threads{std::jthread(write), std::jthread(write), std::jthread(read),
                             std::jthread(read)};
  }
  EXPECT_EQ(torn_read_count, 0);
  EXPECT_EQ(words.back(), write_count);
}

TEST(LockingTest, GroupCommitCoversAllEarlierWrites) {
  log::GroupCommit group;
  constexpr int kWriterCount = 6;
  std::atomic<int> written = 0;
  std::atomic<int> synced = 0;
  std::atomic<int> sync_count = 0;
  const auto write = [&] {
    const int sequence = ++written;
    group.run([&] { return synced >= sequence; },
              [&] {
                const int covered = written;
                // The first sync blocks until all other threads have written.
                if (++sync_count == 1) {
                  EXPECT_TRUE(wait_until([&] { return written == kWriterCount; }));
                }
                synced = covered;
              });
    EXPECT_GE(synced, sequence);
  };
  {
    std::vector<std::jthread> writers(kWriterCount);
    for (std::jthread& writer : writers) writer = std::jthread(write);
  }
  EXPECT_LE(sync_count, 2);
}

TEST(LockingTest, FailedGroupCommitFailsEveryWriter) {
  log::GroupCommit group;
  std::atomic<int> failure_count = 0;
  const auto write = [&] {
    for (int round = 0; round < 200; ++round) {
      try {
        group.run([] { return false; }, [] { throw std::runtime_error("injected sync failure"); });
      } catch (const std::runtime_error&) {
        ++failure_count;
      }
    }
  };
  {
    const std::array writers{std::jthread(write), std::jthread(write), std::jthread(write)};
  }
  EXPECT_EQ(failure_count, 600);
}

}  // namespace
}  // namespace ttlstore::test
