// Each fast path must give the same results as the general path.
#include <thread>

#include "base/random.hpp"
#include "runtime/trusted_time_source.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

using ConcurrentReadTest = StoreTest;
using FastPathTest = StoreTest;

TEST_F(ConcurrentReadTest, ReadsAreAtomicAndCountedDuringWrites) {
  Store store = open({.max_memory = 1_MiB});
  constexpr std::uint64_t kKeys = 3000;
  constexpr std::uint64_t kReads = 20'000;
  const auto write = [&](std::uint64_t step) {
    store.set(make_key(step % kKeys), std::string(50 + step % 400, static_cast<char>(step % 7)));
  };
  for (std::uint64_t step = 0; step < kKeys; ++step) write(step);
  const auto read = [&] {
    std::string value;
    for (std::uint64_t step = 0; step < kReads; ++step) {
      ASSERT_TRUE(store.get_into(make_key(mix64(step) % (step % 2 == 0 ? 20 : kKeys)), value));
      ASSERT_EQ(value.find_first_not_of(value.front()), std::string::npos);
      ASSERT_FALSE(store.get_into(make_key(kKeys + step), value));
    }
  };
  {
    const std::array readers{std::jthread(read), std::jthread(read)};
    for (std::uint64_t step = 0; step < kReads; ++step) write(mix64(step));
  }
  EXPECT_EQ(store.stats().keyspace_hits, 2 * kReads);
  EXPECT_EQ(store.stats().keyspace_misses, 2 * kReads);
}

TEST_F(FastPathTest, CoarseClockNeverExposesExpiredKey) {
  TrustedTimeSource time(nullptr, {});
  const UnixMillis now = time.get_time();
  for (const UnixMillis deadline : {UnixMillis{0}, now - 1, now, now + 5000}) {
    EXPECT_FALSE(time.is_certainly_before(deadline));
  }
  EXPECT_TRUE(time.is_certainly_before(now + 3'600'000));
  EXPECT_FALSE(TrustedTimeSource(clock.get(), {}).is_certainly_before(INT64_MAX));
}

TEST_F(FastPathTest, LongReplayLoadsValuesLazily) {
  constexpr std::uint64_t kKeys = 60'000;
  Store store = open({.sync = Sync::no});
  fill_store(store, kKeys, 20, 1h);
  Store reader = open({.read_only = true});
  EXPECT_LT(reader.stats().hot_keys, kKeys * 2 / 3);
  expect_filled(reader, kKeys, 20);
  EXPECT_EQ(reader.stats().hot_keys, kKeys);
  store.set("later", "v");
  EXPECT_EQ(reader.stats().hot_keys, kKeys + 1);
}

}  // namespace
}  // namespace ttlstore::test
