#include <vector>

#include "bindings/c/c_fixture.hpp"

namespace ttlstore::test {
namespace {

class CReplicaTest : public CApiTest {
 public:
  void SetUp() override {
    CApiTest::SetUp();
    reopen_replica();
  }

  void reopen_replica() {
    ASSERT_EQ(ttlstore_replica_close(replica), TTLSTORE_OK);
    ASSERT_EQ(ttlstore_replica_open((scratch.get_path() / "replica").c_str(), &options, &replica),
              0);
    ASSERT_EQ(ttlstore_replica_store(replica, &replica_store), TTLSTORE_OK);
  }

  ~CReplicaTest() override { EXPECT_EQ(ttlstore_replica_close(replica), TTLSTORE_OK); }

  std::optional<std::string> get_k_from_replica() {
    EXPECT_GE(ttlstore_get(replica_store, "k", 1, &value), 0);
    return get_output();
  }

  ttlstore_status resync_from(std::string_view bytes, int32_t reseed = 0) {
    auto source = make_source(bytes);
    return ttlstore_replica_seed(replica, reseed, call_lambda<decltype(source)>, &source);
  }

  std::string dump_for_replica() {
    ttlstore_snapshot* snapshot = nullptr;
    EXPECT_EQ(ttlstore_snapshot_take_for_replica(dir.c_str(), &snapshot), TTLSTORE_OK);
    return dump_to_string(snapshot);
  }

  ttlstore_status follow(int32_t flags) {
    return ttlstore_replica_follow(replica, dir.c_str(), flags, nullptr, nullptr);
  }

  template <class Listener>
  ttlstore_status follow_with_listener(Listener listener) {
    return ttlstore_replica_follow(replica, dir.c_str(), 0, call_lambda<Listener>, &listener);
  }

  void diverge() {
    ASSERT_EQ(ttlstore_promote(replica_store), TTLSTORE_OK);
    ASSERT_EQ(ttlstore_set(replica_store, "k", 1, "own", 3, {}), TTLSTORE_OK);
    EXPECT_EQ(ttlstore_promote(replica_store), TTLSTORE_UNMET);
    reopen_replica();
  }

  ttlstore_replica* replica = nullptr;
  ttlstore_store* replica_store = nullptr;
};

TEST_F(CReplicaTest, AppliesChunksAfterFullResync) {
  set_value("k", "seeded");
  ASSERT_EQ(resync_from(dump_for_replica()), TTLSTORE_OK);
  EXPECT_EQ(get_k_from_replica(), "seeded");
  EXPECT_EQ(ttlstore_erase(replica_store, "k", 1), TTLSTORE_ERROR_REPLICA);
  EXPECT_TRUE(is_invalid_argument(ttlstore_close(replica_store), "cannot be closed"));

  set_value("other", "v");
  set_value("k", "applied");
  ttlstore_position position{};
  ASSERT_EQ(ttlstore_replica_position(replica, &position), TTLSTORE_OK);
  ttlstore_feed* feed = nullptr;
  ASSERT_EQ(ttlstore_feed_open_after(dir.c_str(), &position, &feed), TTLSTORE_OK);
  const char* chunk = nullptr;
  size_t size = 0;
  std::vector<std::string> chunks;
  while (ttlstore_feed_next_chunk(feed, 1, &chunk, &size) == 0) chunks.emplace_back(chunk, size);
  EXPECT_EQ(chunk, nullptr);
  ttlstore_feed_free(feed);

  ASSERT_GE(chunks.size(), 2);
  const auto apply = [&](std::string_view bytes) {
    return ttlstore_replica_apply(replica, bytes.data(), bytes.size(), &count);
  };
  EXPECT_EQ(apply(chunks[1]), TTLSTORE_ERROR_OUT_OF_ORDER);
  EXPECT_EQ(apply(chunks[0].substr(1)), TTLSTORE_ERROR_BAD_INPUT);
  EXPECT_EQ(apply(chunks[0]), TTLSTORE_OK);
  EXPECT_EQ(apply(chunks[1]), TTLSTORE_OK);
  EXPECT_EQ(count, 1);
  EXPECT_EQ(get_k_from_replica(), "applied");
}

TEST_F(CReplicaTest, DiscardsLocalWritesOnlyWithReseed) {
  set_value("k", "source's");
  ASSERT_EQ(follow(TTLSTORE_FOLLOW_ONCE), TTLSTORE_OK);
  diverge();
  EXPECT_EQ(follow(TTLSTORE_FOLLOW_ONCE), TTLSTORE_ERROR_DIVERGED);
  EXPECT_EQ(resync_from(dump_for_replica()), TTLSTORE_ERROR_DIVERGED);
  EXPECT_TRUE(is_invalid_argument(follow(4), "unknown flag"));
  EXPECT_EQ(get_k_from_replica(), "own");

  EXPECT_EQ(follow(TTLSTORE_FOLLOW_ONCE | TTLSTORE_FOLLOW_RESEED), TTLSTORE_OK);
  EXPECT_EQ(get_k_from_replica(), "source's");
  diverge();
  EXPECT_EQ(resync_from(dump_for_replica(), 1), TTLSTORE_OK);
  EXPECT_EQ(get_k_from_replica(), "source's");
}

TEST_F(CReplicaTest, FollowsUntilListenerFailsOrStopIsCalled) {
  set_value("k", "v");
  EXPECT_EQ(follow_with_listener([](int32_t, uint64_t, const char*) { return -7000; }), -7000);
  const auto stop_once_caught_up = [&](int32_t event, uint64_t sequence, const char*) {
    if (event == TTLSTORE_EVENT_CAUGHT_UP) {
      count = sequence;
      ttlstore_replica_stop(replica);
    }
    return TTLSTORE_OK;
  };
  EXPECT_EQ(follow_with_listener(stop_once_caught_up), TTLSTORE_OK);
  EXPECT_EQ(count, 1);
  EXPECT_EQ(get_k_from_replica(), "v");
}

}  // namespace
}  // namespace ttlstore::test
