// Another handle changes the store between a read's catch-up and its lookup.
#include <gmock/gmock.h>
#include <sys/resource.h>

#include "ipc/ipc_fixture.hpp"

namespace ttlstore::test {
namespace {

// A read looks at the clock after it has caught up.
class HookedClock final : public Clock {
 public:
  [[nodiscard]] TimePoint now() const noexcept override {
    if (on_next_read) std::exchange(on_next_read, nullptr)();
    return time;
  }

  TimePoint time = kStartTime;
  mutable std::function<void()> on_next_read;
};

class RaceTest : public IpcTest {
 protected:
  // The writer renews "k" before its deadline, and the reader's clock is past that deadline.
  void renew_during_next_read() {
    writer.set("k", "v", 10s);
    reader_clock->time = kStartTime + 20s;
    reader_clock->on_next_read = [this] { writer.set("k", "renewed", 1h); };
  }

  Store writer = open_blobs();
  const std::shared_ptr<HookedClock> reader_clock = std::make_shared<HookedClock>();
  Store reader = open_blob_store(open_directory(dir, false), {.clock = reader_clock});
};

TEST_F(RaceTest, GetFindsRenewedKey) {
  renew_during_next_read();
  EXPECT_EQ(reader.get("k"), "renewed");
}

TEST_F(RaceTest, GetManyFindsRenewedKeyAndCountsEachKeyOnce) {
  writer.set("first", "v");
  renew_during_next_read();
  EXPECT_THAT(reader.get_many({"first", "k", "absent"}),
              ::testing::ElementsAre("v", "renewed", std::nullopt));
  EXPECT_EQ(reader.stats().keyspace_misses, 1);
}

TEST_F(RaceTest, GetOrComputeFindsRenewedKey) {
  renew_during_next_read();
  EXPECT_EQ(reader.get_or_compute("k", [] { return "loaded"; }), "renewed");
}

TEST_F(RaceTest, DeletedBlobFileIsNoCorruption) {
  writer.set("k", make_random_bytes(1, 20_KiB), 1h);
  reader_clock->on_next_read = [this] {
    writer.set("k", "small");
    writer.compact();
  };
  EXPECT_EQ(reader.get("k"), "small");
  EXPECT_FALSE(store::get_engine(reader).coordinator.control.log.is_corruption_detected);
}

// The reader's sync has to open the writer's blob file.
TEST_F(RaceTest, LackOfDescriptorsDoesNotFailTheLog) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers need file descriptors";
  writer.set("blob", make_random_bytes(1, 20_KiB));
  reader.set("k", "v");
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit no_files{0, limit.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &no_files);
  EXPECT_THROW(reader.sync(), Error);
  ::setrlimit(RLIMIT_NOFILE, &limit);
  EXPECT_NO_THROW(writer.set("k", "w"));
  EXPECT_NO_THROW(reader.sync());
}

}  // namespace
}  // namespace ttlstore::test
