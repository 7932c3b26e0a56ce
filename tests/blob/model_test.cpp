// Runs random operations on a store that is at its max_disk, and compares it with a std::map.
#include "blob/blob_fixture.hpp"
#include "eviction/policy_factory.hpp"

namespace ttlstore::test {
namespace {

class BlobModelTest : public BlobTest,
                      public ::testing::WithParamInterface<std::tuple<int, Eviction>> {
 protected:
  static constexpr std::uint64_t kMaxDisk = 6_MiB;

  [[nodiscard]] static Eviction get_policy() { return std::get<1>(GetParam()); }
  std::string pick_key() { return make_key(random_.next_below(random_.one_in(3) ? 30 : 1500)); }

  Item pick_item() {
    const std::uint64_t max_size = random_.one_in(60)  ? 900_KiB
                                   : random_.one_in(3) ? 3_KiB
                                                       : 40_KiB;
    const std::uint64_t seed = random_.next() * 2 + (random_.one_in(5) ? 1 : 0);
    Item item{make_blob_value(seed, random_.next_below(max_size)), {}};
    if (!random_.one_in(8)) item.deadline = clock->now() + 1s * (1 + random_.next_below(5000));
    return item;
  }

  static Expiry get_expiry(const Item& item) {
    return item.deadline ? Expiry(*item.deadline) : Expiry(never);
  }

  Store open_store() {
    const auto apply_removal = [this](Store&, const Change& change) {
      const auto found = expected_.find(std::string(change.key));
      ASSERT_TRUE(found != expected_.end()) << change.key;
      const std::optional<TimePoint> deadline = found->second.deadline;
      if (change.cause == Cause::evicted) {
        EXPECT_NE(get_policy(), Eviction::noeviction);
        EXPECT_TRUE(deadline || !eviction::is_volatile(get_policy()));
      } else {
        EXPECT_LE(deadline.value_or(TimePoint::max()), clock->now());
      }
      expected_.erase(found);
    };
    // The background may evict, and runs only in collect_blobs().
    return Store(open_deterministic(open_directory(dir, true), {.max_memory = 256_KiB,
                                                                .max_disk = kMaxDisk,
                                                                .eviction = get_policy(),
                                                                .sync = Sync::no,
                                                                .on_removal = apply_removal,
                                                                .clock = clock}));
  }

  void write_items() {
    Contents items;
    for (std::uint64_t count = random_.one_in(10) ? 3 : 1; count > 0; --count)
      items[pick_key()] = pick_item();
    const auto& [key, item] = *items.begin();
    try {
      if (items.size() > 1) {
        store_.batch([&](Batch& batch) {
          for (const auto& [each_key, each] : items)
            batch.set(each_key, each.value, get_expiry(each));
        });
      } else if (random_.one_in(3)) {
        ValueWriter writer = store_.open_writer(key, get_expiry(item));
        write_in_pieces(writer, item.value);
        writer.commit();
      } else {
        store_.set(key, item.value, get_expiry(item), {.return_previous = random_.one_in(2)});
      }
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), Errc::full) << error.what();
      ASSERT_TRUE(get_policy() == Eviction::noeviction || eviction::is_volatile(get_policy()))
          << error.what();
      return;
    }
    for (auto& [each_key, each] : items) expected_[each_key] = std::move(each);
  }

  void expect_key(Store& store, const std::string& key) {
    const auto found = expected_.find(key);
    std::optional<Item> item;
    if (found != expected_.end() &&
        found->second.deadline.value_or(TimePoint::max()) > clock->now())
      item = found->second;
    EXPECT_TRUE(store.get_with_deadline(key) == item) << key;
  }

  void run_step() {
    const std::uint64_t choice = random_.next_below(1000);
    const std::string key = pick_key();
    if (choice < 2) {
      store_.compact();
    } else if (choice < 6) {
      store_.close();
      store_ = open_store();
    } else if (choice < 10) {
      store_.checkpoint();
    } else if (choice < 40) {
      collect_blobs(store_);
    } else if (choice < 80) {
      store_.erase(key);
      expected_.erase(key);
    } else if (choice < 120) {
      if (store_.expire(key, 1h)) expected_.at(key).deadline = clock->now() + 1h;
    } else if (choice < 150) {
      clock->advance(5s);
    } else if (choice < 500) {
      expect_key(random_.one_in(3) ? reader_ : store_, key);
    } else {
      write_items();
    }
  }

  TestRandom random_{static_cast<std::uint64_t>(std::get<0>(GetParam())) * 16 +
                     std::to_underlying(get_policy())};
  Contents expected_;
  Store store_ = open_store();
  Store reader_ = open({.read_only = true});
};

TEST_P(BlobModelTest, AgreesWithMapAtMaxDisk) {
  for (int step = 0; step < 3000; ++step) {
    ASSERT_NO_THROW(run_step()) << "step " << step;
    EXPECT_LE(store_.stats().used_disk, kMaxDisk);
    EXPECT_EQ(store_.size(), expected_.size());
    ASSERT_FALSE(HasFailure()) << "step " << step;
  }
  store_.remove_expired();
  EXPECT_GT(expected_.size(), 60);
  EXPECT_TRUE(scan_contents(reader_) == expected_);
  EXPECT_THAT(check(dir).damage, ::testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(
    Policy, BlobModelTest,
    ::testing::Combine(::testing::Range(0, get_seed_multiplier()),
                       ::testing::Values(Eviction::noeviction, Eviction::allkeys_lru,
                                         Eviction::allkeys_lfu, Eviction::allkeys_random,
                                         Eviction::volatile_lru, Eviction::volatile_ttl,
                                         Eviction::allkeys_adaptive)));

}  // namespace
}  // namespace ttlstore::test
