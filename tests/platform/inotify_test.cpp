#include <sched.h>

#include <fstream>
#include <thread>

#include "support/child_process.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

using InotifyTest = StoreTest;

int count_inotify_instances() {
  int count = 0;
  for (std::error_code ignored; const fs::path& path : fs::directory_iterator("/proc/self/fd")) {
    if (fs::read_symlink(path, ignored) == "anon_inode:inotify") ++count;
  }
  return count;
}

// Fails unless each change wakes the feed before the timeout.
void expect_wakeups(Feed& feed, std::atomic<int>& received_count, int expected_count) {
  while (received_count < expected_count) {
    const auto start_time = std::chrono::steady_clock::now();
    ASSERT_TRUE(feed.wait(30s));
    ASSERT_LT(std::chrono::steady_clock::now() - start_time, 30s);
    while (feed.next()) ++received_count;
  }
}

// Each feed waits on its own thread.
void write_while_feeds_wait(Store& store, std::vector<Feed>& feeds, int change_count) {
  std::vector<std::atomic<int>> received_counts(feeds.size());
  std::vector<std::jthread> threads;
  threads.reserve(feeds.size());
  for (std::size_t index = 0; index < feeds.size(); ++index) {
    threads.emplace_back(
        [&, index] { expect_wakeups(feeds[index], received_counts[index], change_count); });
  }
  for (int count = 1; count <= change_count; ++count) {
    store.set("key", "value");
    for (const auto& received : received_counts)
      ASSERT_TRUE(wait_until([&] { return received == count; }));
  }
}

TEST_F(InotifyTest, ReadersAndFeedsShareOneInstance) {
  Store store = open();
  {
    std::vector<Store> readers;
    std::vector<Feed> feeds;
    for (int index = 0; index < 6; ++index) {
      readers.push_back(open({.read_only = true}));
      EXPECT_FALSE(feeds.emplace_back(Feed::open(dir)).wait(0ms));
    }
    write_while_feeds_wait(store, feeds, 100);
    EXPECT_EQ(count_inotify_instances(), 1);
  }
  EXPECT_EQ(count_inotify_instances(), 0);
}

TEST_F(InotifyTest, ForkedChildCreatesItsOwnInstance) {
  open().close();
  std::vector<Feed> parent_feeds;
  EXPECT_FALSE(parent_feeds.emplace_back(Feed::open(dir)).wait(0ms));
  run_in_child_process([&] {
    EXPECT_EQ(count_inotify_instances(), 0);
    Store store = open();
    std::vector<Feed> feeds;
    feeds.push_back(Feed::open(dir));
    write_while_feeds_wait(store, feeds, 3);
  });
  EXPECT_TRUE(parent_feeds.front().wait(0ms));
}

TEST_F(InotifyTest, FeedsPollWhenInstanceLimitIsReached) {
  // The limit is that of a new user namespace, so no other process is affected.
  const auto exhaust_instances = [] {
    return ::unshare(CLONE_NEWUSER) == 0 &&
           (std::ofstream("/proc/sys/user/max_inotify_instances") << 0 << std::flush).good();
  };
  if (!check_in_child(exhaust_instances)) GTEST_SKIP() << "cannot create a user namespace here";
  run_in_child_process([&] {
    ASSERT_TRUE(exhaust_instances());
    Store store = open();
    std::vector<Feed> feeds;
    EXPECT_FALSE(feeds.emplace_back(Feed::open(dir)).wait(0ms));
    write_while_feeds_wait(store, feeds, 5);
    EXPECT_EQ(count_inotify_instances(), 0);
  });
}

}  // namespace
}  // namespace ttlstore::test
