// Randomized test of a primary and a chain of replicas. Each replica must always be in a state that
// the primary had between two batches.
#include <algorithm>

#include "base/error.hpp"
#include "base/random.hpp"
#include "replication/replication_fixture.hpp"

namespace ttlstore::test {
namespace {

using Items = std::map<std::string, Item>;

// A digest of every state of the primary, computed by applying its feed to a std::map.
class StateHistory {
 public:
  explicit StateHistory(const fs::path& primary) { restart_at(primary); }

  void read_changes() {
    while (const std::optional<Change> change = feed_->next()) {
      const std::string key(change->key);
      switch (change->op) {
        case Op::set: items_[key] = {std::string(change->value), change->deadline}; break;
        case Op::expire: items_.at(key).deadline = change->deadline; break;
        case Op::del: items_.erase(key); break;
        case Op::clear: items_.clear(); break;
      }
      if (!change->batch_continues) digests_[change->sequence] = compute_digest(items_);
    }
  }

  // Continues from the current state of `primary`, and discards later states.
  void restart_at(const fs::path& primary) {
    StoreContents contents = read_store_contents(primary);
    digests_.erase(digests_.upper_bound(contents.position.sequence), digests_.end());
    items_ = std::move(contents.items);
    digests_[contents.position.sequence] = compute_digest(items_);
    feed_ = Feed::open(primary, contents.position);
  }

  [[nodiscard]] bool contains(const StoreContents& contents) const {
    const auto found = digests_.find(contents.position.sequence);
    return found != digests_.end() && found->second == compute_digest(contents.items);
  }

 private:
  static std::uint64_t compute_digest(const Items& items) {
    const std::hash<std::string> hash;
    std::uint64_t sum = 0;
    for (const auto& [key, item] : items) {
      const auto deadline = item.deadline.value_or(TimePoint()).time_since_epoch().count();
      sum += mix64(hash(key) + mix64(hash(item.value) + mix64(deadline)));
    }
    return sum;
  }

  std::optional<Feed> feed_;
  Items items_;
  std::map<std::uint64_t, std::uint64_t> digests_;  // By sequence number.
};

struct Node {
  fs::path directory;
  std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();
  std::shared_ptr<Hooks> hooks = std::make_shared<Hooks>();
  std::optional<Store> primary{};  // Exactly one of these two is set.
  std::optional<Replica> replica{};
  std::optional<Store> reader{};  // Stays open across restarts.
  int offline_until = 0;

  Store& get_store() { return primary ? *primary : replica->store(); }

  // Simulates a crash: every file operation after `steps` more fails.
  void fail_io_after(std::uint64_t steps) {
    hooks->set([remaining = std::make_shared<std::atomic<std::int64_t>>(steps)](const auto& step) {
      if (--*remaining < 0) throw make_system_error(EIO, step);
    });
  }
};

class ChainSimulationTest : public ::testing::TestWithParam<int> {
 protected:
  static constexpr std::uint64_t kKeys = 50;
  static constexpr int kSteps = 1500;

  ChainSimulationTest() {
    for (const std::chrono::seconds skew : {0s, 2000s, -2000s, 0s}) {
      Node& node = chain_.emplace_back();
      node.directory = scratch_.get_path() / std::to_string(chain_.size());
      node.clock->advance(skew);
      // With pwrite, each append is a file operation, so a crash can occur between any two.
      if (pick_number(2) == 0) node.hooks->file_system = FileSystem::copy_on_write;
      start_node(node, chain_.size() == 1);
      if (chain_.size() > 1) catch_up(*node.replica, get_primary().directory);
      node.reader = Store::open(node.directory, {.read_only = true, .clock = node.clock});
    }
    history_.emplace(get_primary().directory);
  }

  std::uint64_t pick_number(std::uint64_t bound) { return random_.next() % bound; }
  std::string pick_key() { return make_key(pick_number(kKeys)); }
  std::string pick_value() {
    const std::size_t size = pick_number(pick_number(100) == 0 ? 50'000 : 300);
    return make_random_bytes(random_.next(), size);
  }
  Expiry pick_expiry() {
    return pick_number(4) == 0 ? never : Expiry(1s * (1 + pick_number(3000)));
  }
  std::size_t pick_replica_index() { return 1 + pick_number(chain_.size() - 1); }
  Node& get_primary() { return chain_.front(); }

  void start_node(Node& node, bool as_primary) {
    node.primary.reset();
    node.replica.reset();
    node.hooks->set({});
    const Options options{.max_memory = 64_KiB << pick_number(6),
                          .sync = static_cast<Sync>(pick_number(3)),
                          .clock = node.clock,
                          .log_retention = pick_number(3) * 1_MiB};
    if (as_primary) {
      node.primary = open_hooked_store(node.directory, options, node.hooks);
    } else {
      node.replica = open_hooked_replica(node.directory, options, node.hooks);
    }
  }

  void restart_node(Node& node) {
    const std::uint64_t sequence = node.get_store().stats().sequence;
    pick_number(2) == 0 ? node.fail_io_after(0) : node.get_store().close();
    start_node(node, node.primary.has_value());
    EXPECT_EQ(node.get_store().stats().sequence, sequence);
  }

  void run_random_command(Commands& target) {
    const std::string key = pick_key();
    const std::string value = pick_value();
    switch (pick_number(8)) {
      case 0: target.erase(key); break;
      case 1: target.persist(key); break;
      case 2: target.expire(key, pick_expiry()); break;
      case 3: std::ignore = target.get(key); break;
      default: target.set(key, value, pick_expiry());
    }
  }

  void write_to_primary() {
    for (std::uint64_t remaining = 1 + pick_number(8); remaining > 0; --remaining) {
      if (pick_number(5) > 0) {
        run_random_command(get_primary().get_store());
        continue;
      }
      get_primary().get_store().batch([&](Batch& batch) {
        batch.increment("opens a batch");
        for (std::uint64_t count = pick_number(6); count > 0; --count) run_random_command(batch);
        batch.increment("closes a batch");
      });
    }
  }

  void load_into_primary() {
    if (pick_number(4) == 0) {
      load_replacement(get_primary().get_store(), 12, 100_KiB);
      history_->restart_at(get_primary().directory);
      load_replacement(get_primary().get_store(), 10,
                       100);  // Large values would slow verify_node().
      return;
    }
    Load loader(get_primary().get_store(), {.mode = static_cast<LoadMode>(pick_number(3))});
    for (int entry = 0; entry < 10; ++entry) {
      const std::string key = pick_key();
      loader.add({key, pick_value(), get_primary().clock->now() + 1h});
    }
    loader.commit();
  }

  void trim_node_log(Node& node) {
    // `history_` must read each change before it is trimmed.
    if (node.primary) {
      node.get_store().set("filler", std::string(node.get_store().stats().log_bytes, 'x'));
      node.get_store().erase("filler");
      node.get_store().remove_expired();
      history_->read_changes();
    }
    node.get_store().compact();
  }

  void follow_upstream(std::size_t index) {
    const std::string events = catch_up(*chain_[index].replica, chain_[index - 1].directory);
    ++event_counts_[events];
    EXPECT_EQ(chain_[index].get_store().stats().sequence,
              chain_[index - 1].get_store().stats().sequence);
  }

  // Simulates a custom transport that delivers a few chunks, each twice.
  void transfer_chunks(std::size_t index) {
    Replica& replica = *chain_[index].replica;
    const fs::path& source = chain_[index - 1].directory;
    try {
      Feed feed = Feed::open(source, replica.position());
      for (std::uint64_t remaining = 1 + pick_number(6); remaining > 0; --remaining) {
        const std::optional<std::string_view> chunk = feed.next_chunk(pick_number(4_KiB));
        if (!chunk) break;
        replica.apply(*chunk);
        EXPECT_EQ(replica.apply(*chunk), 0);
      }
    } catch (const Error& error) {
      if (error.code() != Errc::log_trimmed) throw;
      resync_from(replica, dump_for_replica(source));
    }
  }

  void kill_while_following(std::size_t index) {
    Node& node = chain_[index];
    const std::uint64_t sequence = node.get_store().stats().sequence;
    node.fail_io_after(pick_number(2UL << pick_number(7)));
    try {
      follow_upstream(index);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("Input/output error"));
      ++event_counts_["killed"];
    }
    start_node(node, false);
    EXPECT_GE(node.get_store().stats().sequence, sequence);
  }

  // A node that is ahead of the promoted replica is rejected; the others follow without `reseed`.
  void promote_replica() {
    const std::size_t index = pick_replica_index();
    if (pick_number(2) == 0) {
      for (std::size_t earlier = 1; earlier <= index; ++earlier) follow_upstream(earlier);
    }
    std::swap(get_primary(), chain_[index]);
    verify_node(get_primary());
    start_node(chain_[index], false);
    EXPECT_TRUE(get_primary().get_store().promote());
    history_->restart_at(get_primary().directory);

    const std::uint64_t inherited = get_primary().get_store().stats().sequence;
    write_to_primary();
    history_->read_changes();
    for (std::size_t other = 1; other < chain_.size(); ++other) {
      Replica& replica = *chain_[other].replica;
      const Position before = replica.position();
      if (before.sequence <= inherited) continue;
      EXPECT_ERROR(catch_up(replica, get_primary().directory), Errc::diverged, "");
      EXPECT_EQ(replica.position(), before);
      EXPECT_EQ(catch_up(replica, get_primary().directory, {.reseed = true}), kResynced);
      ++event_counts_["rejected"];
    }
    catch_up(*chain_[index].replica, get_primary().directory);
    std::ranges::stable_sort(
        chain_.begin() + 1, chain_.end(), std::greater(),
        [](const Node& node) { return read_store_contents(node.directory).position.sequence; });
    start_node(get_primary(), true);
  }

  void verify_node(Node& node) {
    const StoreContents contents = read_store_contents(node.directory);
    ASSERT_TRUE(history_->contains(contents)) << contents;
    const auto find_visible = [&](const std::string& key) -> std::optional<Item> {
      const auto found = contents.items.find(key);
      if (found == contents.items.end()) return std::nullopt;
      if (found->second.deadline.value_or(TimePoint::max()) > node.clock->now()) {
        return found->second;
      }
      ++event_counts_["hidden"];
      return std::nullopt;
    };
    EXPECT_TRUE(find_visible("opens a batch") == find_visible("closes a batch"));
    EXPECT_EQ(node.get_store().size(), contents.items.size());
    for (int sample = 0; sample < 5; ++sample) {
      const std::string key = pick_key();
      EXPECT_TRUE(node.reader->get_with_deadline(key) == find_visible(key)) << key;
      EXPECT_TRUE(node.get_store().get_with_deadline(key) == find_visible(key)) << key;
    }
  }

  void step_primary(std::uint64_t roll) {
    if (roll < 3) {
      get_primary().get_store().clear();
    } else if (roll < 15) {
      load_into_primary();
    } else if (roll < 25) {
      trim_node_log(get_primary());
    } else if (roll < 45) {
      restart_node(get_primary());
    } else if (roll < 60) {
      promote_replica();
    } else if (roll < 80) {
      get_primary().get_store().checkpoint();
    } else if (roll < 110) {
      verify_node(get_primary());
    } else if (roll < 160) {
      get_primary().get_store().remove_expired();
    } else if (roll < 300) {
      const auto time = 1s * pick_number(100);
      for (Node& node : chain_) node.clock->advance(time);
    } else {
      write_to_primary();
    }
    history_->read_changes();
  }

  void step_replica(std::uint64_t roll, int number) {
    const std::size_t index = pick_replica_index();
    Node& node = chain_[index];
    if (number < node.offline_until) return;
    if (roll < 20) {
      node.offline_until = number + static_cast<int>(pick_number(300));
    } else if (roll < 60) {
      trim_node_log(node);
    } else if (roll < 140) {
      restart_node(node);
    } else if (roll < 340) {
      kill_while_following(index);
    } else if (roll < 700) {
      transfer_chunks(index);
    } else {
      follow_upstream(index);
    }
    verify_node(node);
  }

  TempDirectory scratch_;
  Random random_{mix64(GetParam())};
  std::vector<Node> chain_;  // Each node follows the previous one.
  std::optional<StateHistory> history_;
  std::map<std::string, int> event_counts_;
};

TEST_P(ChainSimulationTest, ReplicasMatchPrimaryHistoryAndEndIdentical) {
  std::cout << "seed " << GetParam() << '\n';
  for (int number = 0; number < kSteps; ++number) {
    SCOPED_TRACE("seed " + std::to_string(GetParam()) + ", step " + std::to_string(number));
    const std::uint64_t roll = pick_number(1000);
    ASSERT_NO_THROW(pick_number(3) > 0 ? step_primary(roll) : step_replica(roll, number));
    ASSERT_FALSE(HasFailure());
  }
  const StoreContents expected = read_store_contents(get_primary().directory);
  EXPECT_TRUE(history_->contains(expected));
  for (std::size_t index = 1; index < chain_.size(); ++index) {
    follow_upstream(index);
    EXPECT_EQ(read_store_contents(chain_[index].directory), expected);
  }
  // The run must have covered every scenario.
  for (const char* event : {kResumed, kResynced, "killed", "rejected", "hidden"}) {
    EXPECT_GT(event_counts_[event], 0) << event;
  }
}

INSTANTIATE_TEST_SUITE_P(Seed, ChainSimulationTest, ::testing::Range(0, 3 * get_seed_multiplier()));

}  // namespace
}  // namespace ttlstore::test
