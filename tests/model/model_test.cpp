// Runs random operations, and compares each result with a std::map model.
#include <map>

#include "base/glob.hpp"
#include "base/random.hpp"
#include "engine/engine.hpp"
#include "eviction/policy_factory.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

using Map = std::map<std::string, Item>;

class ModelTest : public StoreTest,
                  public ::testing::WithParamInterface<std::tuple<int, std::optional<Eviction>>> {
 protected:
  std::uint64_t pick(std::uint64_t bound) { return random_.next() % bound; }

  std::string pick_key() {
    switch (const std::uint64_t number = pick(pick(4) == 0 ? 40 : 1500)) {
      case 0: return "";
      case 1: return get_colliding_keys().first;
      case 2: return get_colliding_keys().second;
      case 3: return make_random_bytes(3, 3000);
      default: return make_key(number);
    }
  }

  std::string pick_value() {
    if (pick(5) == 0) return std::to_string(pick(10));
    // Around the threshold for blob files, with a compressible half.
    if (pick(40) == 0)
      return make_random_bytes(random_.next(), 2000 + pick(100)) +
             std::string(pick(2) * 40'000, 'x');
    return make_random_bytes(random_.next(),
                             pick(300) == 0 ? pick(400'000) : pick(pick(4) == 0 ? 30 : 500));
  }

  // Returns a random Expiry, and the deadline that it gives a key whose deadline is `current`.
  std::pair<Expiry, std::optional<TimePoint>> pick_expiry(std::optional<TimePoint> current) {
    const auto ttl = 1ms * (static_cast<std::int64_t>(pick(pick(4) == 0 ? 300 : 60'000)) - 20);
    switch (pick(5)) {
      case 0: return {never, std::nullopt};
      case 1: return {keep, current};
      case 2: return {clock->now() + ttl, clock->now() + ttl};
      default: return {ttl, clock->now() + ttl};
    }
  }

  [[nodiscard]] bool is_expired(const Item& item) const {
    return item.deadline && *item.deadline <= clock->now();
  }

  // Runs one single-key command on the store or a batch, and on `map`.
  void run_command(Commands& target, Map& map) {
    const std::string key = pick_key();
    const std::string value = pick_value();
    std::optional<Item> item;
    if (const auto found = map.find(key); found != map.end()) {
      if (is_expired(found->second)) {
        expired_keys_.push_back(key);
        map_.erase(key);  // A lazy DEL persists even if its batch is aborted.
      } else {
        item = found->second;
      }
      if (!item) map.erase(key);
    }
    const std::optional<std::string> old = item ? std::optional(item->value) : std::nullopt;
    const std::optional<TimePoint> current = item ? item->deadline : std::nullopt;
    const auto [expiry, deadline] = pick_expiry(current);

    switch (pick(18)) {
      case 0: EXPECT_TRUE(target.get(key) == old); break;
      case 1: {
        std::string buffer = "untouched";
        EXPECT_EQ(target.get_into(key, buffer), item.has_value());
        EXPECT_TRUE(buffer == old.value_or("untouched"));
        break;
      }
      case 2: EXPECT_TRUE(target.get_with_deadline(key) == item); break;
      case 3: EXPECT_EQ(target.contains(key), item.has_value()); break;
      case 4: {
        Ttl expected{.state = item ? Ttl::State::no_deadline : Ttl::State::absent};
        if (current) expected = {Ttl::State::expires, *current - clock->now(), *current};
        EXPECT_EQ(target.ttl(key), expected);
        break;
      }
      case 5:
        EXPECT_TRUE(target.get_and_renew(key, expiry) == old);
        if (item) item->deadline = deadline;
        break;
      case 6:
        EXPECT_TRUE(target.get_and_erase(key) == old);
        item.reset();
        break;
      case 7:
        EXPECT_EQ(target.erase(key), item.has_value());
        item.reset();
        break;
      case 8: {
        const TimePoint previous_deadline = current.value_or(TimePoint::max());
        const TimePoint requested = deadline.value_or(TimePoint::max());
        const std::pair<ExpireOptions, bool> conditions[] = {
            {{}, true},
            {{.nx = true}, !current},
            {{.xx = true}, current.has_value()},
            {{.gt = true}, requested > previous_deadline},
            {{.lt = true}, requested < previous_deadline},
            {{.xx = true, .lt = true}, current && requested < previous_deadline}};
        const auto& [options, should_apply] = conditions[pick(6)];
        EXPECT_EQ(target.expire(key, expiry, options), item && should_apply);
        if (item && should_apply) item->deadline = deadline;
        break;
      }
      case 9:
        EXPECT_EQ(target.persist(key), current.has_value());
        if (item) item->deadline.reset();
        break;
      case 10: {
        const std::int64_t number = item ? std::strtoll(item->value.c_str(), nullptr, 10) : 0;
        if (item && std::to_string(number) != item->value) {
          EXPECT_ERROR(target.increment(key), Errc::not_an_integer, "");
          break;
        }
        EXPECT_EQ(target.increment(key, 3, expiry), number + 3);
        item = {std::to_string(number + 3), item ? current : deadline};
        break;
      }
      case 11: {
        const std::optional<std::string> expected = pick(2) == 0 ? old : pick_value();
        EXPECT_EQ(target.compare_and_set(key, expected, value, expiry), expected == old);
        if (expected == old) item = {value, deadline};
        break;
      }
      case 12: {
        const std::uint64_t size = item ? item->value.size() : 0;
        const std::uint64_t offset = pick(size + 1);
        const std::uint64_t length = pick(2 * size + 1);
        EXPECT_TRUE(
            target.get_range(key, offset, length) ==
            old.transform([&](const std::string& bytes) { return bytes.substr(offset, length); }));
        break;
      }
      default: {
        const auto when = static_cast<When>(pick(2) == 0 ? 0 : pick(3));
        const bool should_apply =
            when == When::always || (when == When::present) == item.has_value();
        const bool return_previous = pick(2) == 0;
        const SetResult result = target.set(key, value, expiry, {when, return_previous});
        EXPECT_EQ(result.applied, should_apply);
        EXPECT_TRUE(result.previous == (return_previous ? old : std::nullopt));
        if (should_apply) item = {value, deadline};
      }
    }
    map.erase(key);
    if (item && !is_expired(*item)) map[key] = *item;
  }

  void run_batch() {
    Map pending = map_;
    const bool should_abort = pick(4) == 0;
    try {
      store_.batch([&](Batch& batch) {
        for (std::uint64_t step = pick(30); step > 0; --step) run_command(batch, pending);
        if (should_abort) throw std::range_error("aborted");
      });
      map_ = std::move(pending);
    } catch (const std::range_error&) {
      EXPECT_TRUE(should_abort);
    }
  }

  // Checks the reader first, because the writer removes the expired keys that it reads.
  void get_many() {
    std::vector<std::string> keys(pick(40));
    std::vector<std::optional<std::string>> expected;
    for (std::string& key : keys) {
      const auto found = map_.find(key = pick_key());
      expected.emplace_back();
      if (found != map_.end() && !is_expired(found->second)) expected.back() = found->second.value;
    }
    EXPECT_TRUE(reader_.get_many(keys) == expected);
    EXPECT_TRUE(store_.get_many(keys) == expected);
    for (const std::string& key : keys) {
      if (map_.contains(key) && is_expired(map_[key]) && map_.erase(key) == 1)
        expired_keys_.push_back(key);
    }
  }

  void remove_expired() {
    const auto expired_count = std::erase_if(map_, [&](const auto& entry) {
      if (is_expired(entry.second)) expired_keys_.push_back(entry.first);
      return is_expired(entry.second);
    });
    EXPECT_EQ(store_.remove_expired(), expired_count);
  }

  void erase_matching() {
    const std::string pattern = "key:*" + std::to_string(pick(100));
    std::uint64_t erased = 0;
    std::erase_if(map_, [&](const auto& entry) {
      if (!matches_glob(pattern, entry.first)) return false;
      is_expired(entry.second) ? expired_keys_.push_back(entry.first) : static_cast<void>(++erased);
      return true;
    });
    EXPECT_EQ(store_.erase_matching(pattern), erased);
  }

  void get_or_compute() {
    const std::string key = pick_key();
    if (map_.contains(key) && is_expired(map_[key]) && map_.erase(key) == 1)
      expired_keys_.push_back(key);
    const Item item = map_.contains(key) ? map_[key] : Item{pick_value(), clock->now() + 9s};
    bool loaded = false;
    EXPECT_TRUE(
        store_.get_or_compute(key, [&] { return loaded = true, item.value; }, 9s) == item.value);
    EXPECT_NE(loaded, map_.contains(key));
    map_[key] = item;
  }

  // The policy selects the victims, so the model takes them from the on_removal listener.
  void apply_removals() {
    for (const auto& [key, cause] : std::exchange(pending_removals_, {})) {
      const auto found = map_.find(key);
      if (cause == Cause::evicted) {
        ASSERT_TRUE(found != map_.end() && can_evict(found->second));
        EXPECT_EQ(std::ranges::count_if(map_, [&](auto& each) { return is_expired(each.second); }),
                  0);
        ++evicted_count_;
      } else if (cause == Cause::expired_active && found != map_.end()) {
        ASSERT_TRUE(is_expired(found->second));
        expired_keys_.push_back(key);
      } else {
        continue;  // Already applied to the model.
      }
      map_.erase(found);
    }
    EXPECT_LE(map_.size(), get_max_keys());
  }

  [[nodiscard]] static std::optional<Eviction> get_policy() { return std::get<1>(GetParam()); }
  [[nodiscard]] static std::uint64_t get_max_keys() { return get_policy() ? 450 : unlimited; }
  [[nodiscard]] static bool can_evict(const Item& item) {
    return get_policy() > Eviction::noeviction &&
           (item.deadline || !eviction::is_volatile(*get_policy()));
  }

  // Runs `write`, which may throw Errc::full only if eviction could not admit `max_added_keys`.
  template <class Write>
  void run_allowing_full_error(std::uint64_t max_added_keys, Write write) {
    try {
      write();
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), Errc::full) << error.what();
      apply_removals();
      const auto unevictable_count =
          std::ranges::count_if(map_, [](auto& each) { return !can_evict(each.second); });
      EXPECT_GT(unevictable_count + max_added_keys, get_max_keys());
      ++rejected_count_;
    }
  }

  void compare_contents(Store& store) {
    const std::string pattern = pick(2) == 0 ? "*" : "key:*[1-3]";
    std::vector<std::string> visible;
    std::uint64_t expires = 0;
    std::uint64_t bytes = 0;
    for (const auto& [key, item] : map_) {
      if (!is_expired(item) && matches_glob(pattern, key)) visible.push_back(key);
      expires += item.deadline ? 1 : 0;
      bytes += key.size() + item.value.size();
    }
    EXPECT_TRUE(scan_all(store, pattern, 1 + pick(300)) == visible);
    EXPECT_EQ(store.size(), map_.size());
    const Stats stats = store.stats();
    EXPECT_EQ(std::tuple(stats.expires, stats.data_bytes, stats.expired_keys),
              std::tuple(expires, bytes, expired_keys_.size()));
    EXPECT_EQ(stats.background_error, "");
  }

  Store open_writer() {
    const auto listener = [this](Store&, const Change& change) {
      pending_removals_.emplace_back(change.key, change.cause);
      if (change.cause != Cause::evicted) notified_keys_.emplace_back(change.key);
    };
    return open({.max_memory = 64_KiB + pick(32_KiB),
                 .max_keys = get_max_keys(),
                 .eviction = get_policy(),
                 .sync = static_cast<Sync>(pick(3)),
                 .on_removal = listener,
                 .log_retention = pick(2) * 1_MiB});
  }

  void reopen() {
    demoted_count_ += store_.stats().demoted_keys;
    store_.close();
    store_ = open_writer();
  }

  void run_step() {
    const std::uint64_t choice = pick(10'000);
    if (choice < 1) {
      store_.clear();
      map_.clear();
    } else if (choice < 6) {
      reopen();
    } else if (choice < 25) {
      reader_ = open({.max_memory = 128_KiB, .read_only = true});
    } else if (choice < 45) {
      store_.checkpoint();
    } else if (choice < 55) {
      store_.sync();
    } else if (choice < 85) {
      if (choice < 65)
        store::run_background_task(store::get_engine(store_), store::BackgroundTask::collect_blobs);
      compare_contents(pick(2) == 0 ? store_ : reader_);
    } else if (choice < 135) {
      remove_expired();
    } else if (choice < 185) {
      run_allowing_full_error(30, [&] { run_batch(); });
    } else if (choice < 250) {
      get_many();
    } else if (choice < 253) {
      store_.compact();  // The listener reports the expired keys that this removes.
    } else if (choice < 256) {
      store_.set_limits({.max_memory = 64_KiB << pick(2) * pick(4)});
    } else if (choice < 265) {
      erase_matching();
    } else if (choice < 350) {
      run_allowing_full_error(1, [&] { get_or_compute(); });
    } else if (choice < 700) {
      clock->advance(1ms * (static_cast<std::int64_t>(pick(150)) - 40));  // Backwards too.
    } else {
      run_allowing_full_error(1, [&] { run_command(store_, map_); });
    }
    apply_removals();
  }

  Random random_{static_cast<std::uint64_t>(std::get<0>(GetParam()))};
  Map map_;  // All stored keys, including expired ones.
  std::vector<std::string> expired_keys_;
  std::vector<std::string> notified_keys_;
  std::vector<std::pair<std::string, Cause>> pending_removals_;
  std::uint64_t demoted_count_ = 0;
  std::uint64_t evicted_count_ = 0;
  std::uint64_t rejected_count_ = 0;
  Store store_ = open_writer();
  Store reader_ = open({.read_only = true});
};

TEST_P(ModelTest, AgreesWithAMap) {
  for (int number = 0; number < (get_policy() ? 30'000 : 48'000); ++number) {
    run_step();
    ASSERT_FALSE(HasFailure()) << "seed " << std::get<0>(GetParam()) << ", step " << number;
  }
  reopen();
  compare_contents(store_);
  std::sort(expired_keys_.begin(), expired_keys_.end());
  std::sort(notified_keys_.begin(), notified_keys_.end());
  EXPECT_TRUE(notified_keys_ == expired_keys_);
  EXPECT_EQ(store_.stats().evicted_keys, evicted_count_);
  // Check that the run exercised expiry, demotion and the quota.
  EXPECT_GT(expired_keys_.size(), get_policy() ? 20 : 200);
  EXPECT_GT(demoted_count_, get_policy() ? 400 : 4000);
  if (get_policy()) {
    EXPECT_GT(get_policy() == Eviction::noeviction ? rejected_count_ : evicted_count_, 100);
  }
}

std::string make_model_test_name(const ::testing::TestParamInfo<ModelTest::ParamType>& info) {
  const auto& [seed, policy] = info.param;
  std::string name = policy ? std::string(to_string(*policy)) : "unlimited";
  std::replace(name.begin(), name.end(), '-', '_');
  return name + "_" + std::to_string(seed);
}

using ::testing::Combine, ::testing::Range, ::testing::Values;

INSTANTIATE_TEST_SUITE_P(Seed, ModelTest,
                         Combine(Range(0, 4 * get_seed_multiplier()), Values(std::nullopt)),
                         make_model_test_name);
INSTANTIATE_TEST_SUITE_P(
    Policy, ModelTest,
    Combine(Range(0, get_seed_multiplier()),
            Values(Eviction::noeviction, Eviction::allkeys_lru, Eviction::allkeys_lfu,
                   Eviction::allkeys_random, Eviction::volatile_lru, Eviction::volatile_lfu,
                   Eviction::volatile_random, Eviction::volatile_ttl, Eviction::allkeys_adaptive)),
    make_model_test_name);

}  // namespace
}  // namespace ttlstore::test
