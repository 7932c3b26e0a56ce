// Several handles take random turns with attributes and purges, and are compared with a std::map,
// also after power losses and on a replica.
#include "attributes/attribute_fixture.hpp"
#include "fault/power_loss/simulated_disk.hpp"
#include "recovery/integrity_check.hpp"

namespace ttlstore::test {
namespace {

struct QuotaCase {
  std::uint64_t max_disk;
  std::uint64_t max_keys;
  Eviction policy;
};

class AttributeModelTest : public ::testing::TestWithParam<std::tuple<int, QuotaCase>> {
 protected:
  [[nodiscard]] static const QuotaCase& get_case() { return std::get<1>(GetParam()); }

  [[nodiscard]] bool is_stale(const ItemInfo& info) const {
    return info.deadline && *info.deadline <= clock_->now();
  }
  [[nodiscard]] bool has_ended(const ItemInfo& info) const {
    return info.deadline && *info.deadline + info.stale_for <= clock_->now();
  }

  // Returns null unless a read with `stale` finds the key.
  FullEntry* find_entry(const std::string& key, Stale stale) {
    const auto found = expected_.find(key);
    if (found == expected_.end()) return nullptr;
    const ItemInfo& info = found->second.info;
    return has_ended(info) || (stale == Stale::exclude && is_stale(info)) ? nullptr
                                                                          : &found->second;
  }

  void apply_removal(const Change& change) {
    const auto found = expected_.find(std::string(change.key));
    // A batch may have replaced an expired key before the listener runs.
    if (change.cause == Cause::expired_lazy &&
        (found == expected_.end() || !has_ended(found->second.info)))
      return;
    ASSERT_TRUE(found != expected_.end()) << change.key;
    const ItemInfo& info = found->second.info;
    EXPECT_EQ(has_ended(info), change.cause != Cause::evicted) << change.key;
    if (!is_stale(info) && get_case().max_keys != unlimited) {
      for (const auto& [key, entry] : expected_)
        EXPECT_TRUE(!is_stale(entry.info) || written_keys_.contains(key)) << key;
    }
    expected_.erase(found);
  }

  Store open_handle() {
    return Store(open_deterministic(
        disk_.open(),
        {.max_memory = 128_KiB << random_.next_below(5),
         .max_disk = get_case().max_disk,
         .max_keys = get_case().max_keys,
         .eviction = get_case().policy,
         .sync = Sync::no,
         .on_removal = [this](Store&, const Change& change) { apply_removal(change); },
         .clock = clock_,
         .purge_after = 100s}));
  }

  std::string pick_key() { return make_key(random_.next_below(random_.one_in(2) ? 30 : 3000)); }
  std::string pick_tag() {
    return std::to_string(random_.next_below(random_.one_in(50) ? 3 : 300));
  }
  std::string pick_metadata() {
    return make_random_bytes(
        random_.next(),
        random_.one_in(3) ? 0 : random_.next_below(random_.one_in(40) ? 20_KiB : 200));
  }
  TimePoint pick_deadline() {
    return clock_->now() + 1s * (1 + random_.next_below(random_.one_in(3) ? 20 : 2000));
  }

  void set_key(Commands& commands, const std::string& key) {
    FullEntry entry{
        make_blob_value(random_.next(), random_.next_below(random_.one_in(2) ? 24_KiB : 300)), {}};
    ItemInfo& info = entry.info;
    info.value_size = entry.value.size();
    if (!random_.one_in(8)) info.deadline = pick_deadline();
    if (!random_.one_in(4)) {
      info.metadata = pick_metadata();
      for (std::uint64_t count = random_.next_below(4); count > 0; --count)
        info.tags.push_back(pick_tag());
      info.stale_for = 1s * (random_.next_below(3) * 40);
    }
    commands.set(key, entry.value, info.deadline ? Expiry(*info.deadline) : never,
                 {.metadata = info.metadata, .tags = info.tags, .stale_for = info.stale_for});
    expected_[key] = std::move(entry);
  }

  static bool has_tag(const ItemInfo& info, const std::string& tag) {
    return std::ranges::contains(info.tags, tag);
  }

  void erase_by_tag(Commands& commands, const std::string& tag) {
    const auto count = std::ranges::count_if(expected_, [&](const auto& each) {
      return has_tag(each.second.info, tag) && !has_ended(each.second.info);
    });
    EXPECT_EQ(commands.erase_by_tag(tag), count) << tag;
    std::erase_if(expected_, [&](const auto& each) { return has_tag(each.second.info, tag); });
  }

  void expect_key(Commands& commands, const std::string& key) {
    const Stale stale = random_.one_in(2) ? Stale::include : Stale::exclude;
    std::optional<ItemInfo> info;
    std::optional<Item> item;
    if (const FullEntry* entry = find_entry(key, stale)) {
      info = entry->info;
      info->is_stale = is_stale(*info);
      item = {entry->value, info->deadline, info->metadata};
    }
    EXPECT_TRUE(commands.get_info(key, stale) == info) << key;
    EXPECT_TRUE((stale == Stale::include ? commands.get_stale(key)
                                         : commands.get_with_deadline(key)) == item)
        << key;
  }

  void run_command(Commands& commands) {
    const std::string key = pick_key();
    const std::uint64_t choice = random_.next_below(100);
    if (choice < 25) return expect_key(commands, key);
    written_keys_.insert(key);
    const TimePoint deadline = pick_deadline();
    if (choice < 35) {
      const std::string metadata = pick_metadata();
      const bool is_found = find_entry(key, Stale::include) != nullptr;
      ASSERT_EQ(commands.set_metadata(key, metadata, deadline), is_found) << key;
      if (is_found)
        std::tie(expected_[key].info.metadata, expected_[key].info.deadline) =
            std::pair(metadata, deadline);
    } else if (choice < 42) {
      const bool is_found = find_entry(key, Stale::exclude) != nullptr;
      ASSERT_EQ(commands.expire(key, deadline), is_found) << key;
      if (is_found) expected_[key].info.deadline = deadline;
    } else if (choice < 45) {
      const bool is_found = find_entry(key, Stale::exclude) != nullptr;
      EXPECT_EQ(commands.erase(key), is_found) << key;
      expected_.erase(key);
    } else if (choice < 48) {
      erase_by_tag(commands, pick_tag());
    } else {
      set_key(commands, key);
    }
  }

  static std::uint64_t compute_digest(const FullContents& contents) {
    std::uint64_t digest = 0;
    for (const auto& [key, entry] : contents) {
      const std::string attributes = Attributes::encode(entry.info);
      digest += entry.info.deadline.value_or(TimePoint()).time_since_epoch().count();
      for (const std::string_view bytes : {key, entry.value, attributes})
        digest = compute_checksum(bytes, digest);
    }
    return digest;
  }

  // Takes a few unsynced steps. A recovery that ends between two of them has that state.
  void check_power_loss(Store& store) {
    store.sync();
    const std::uint64_t synced_sequence = store.stats().sequence;
    std::map<std::uint64_t, std::uint64_t> digests{{synced_sequence, compute_digest(expected_)}};
    for (int count = 0; count < 4; ++count) {
      run_command(store);
      digests[store.stats().sequence] = compute_digest(expected_);
    }
    SimulatedDisk crashed_disk(disk_, SimulatedDisk::Crash::power_loss, random_.next());
    EXPECT_THAT(store::check(*crashed_disk.open()).damage, ::testing::IsEmpty());
    Store recovered(
        open_deterministic(crashed_disk.open(), {.clock = clock_}, {.is_temporary = true}));
    const std::uint64_t sequence = recovered.stats().sequence;
    ASSERT_GE(sequence, synced_sequence);
    const FullContents contents = read_full_contents(crashed_disk.get_path());
    EXPECT_TRUE(!digests.contains(sequence) || digests[sequence] == compute_digest(contents));
    recovered.erase_by_tag("0");
    for (const auto& [key, entry] : read_full_contents(crashed_disk.get_path()))
      EXPECT_FALSE(has_tag(entry.info, "0")) << key;
  }

  void run_step() {
    if (random_.one_in(5)) turn_ = random_.one_in(200) ? 2 : random_.next_below(2);
    Store& store = handles_.at(turn_);
    written_keys_.clear();
    const std::uint64_t choice = random_.next_below(1000);
    if (choice < 1) {
      store.compact();
    } else if (choice < 4) {
      store.close();
      store = open_handle();
    } else if (choice < 9) {
      store.checkpoint();
    } else if (choice < 12) {
      check_power_loss(store);
    } else if (choice < 16) {
      std::ignore = catch_up(replica_, disk_.get_path());
      EXPECT_TRUE(read_full_contents(replica_directory_.get_path()) == expected_);
    } else if (choice < 60) {
      using enum store::BackgroundTask;
      store::run_background_task(store::get_engine(store),
                                 random_.pick(std::array{checkpoint, collect_blobs, purge}));
    } else if (choice < 90) {
      clock_->advance(2s);
      if (random_.one_in(2)) store.remove_expired();
    } else if (choice < 130) {
      expect_key(reader_, pick_key());
    } else if (choice < 200) {
      store.batch([&](Batch& batch) {
        for (int count = 0; count < 8; ++count) run_command(batch);
      });
    } else {
      run_command(store);
    }
  }

  TestRandom random_{static_cast<std::uint64_t>(std::get<0>(GetParam())) + get_case().max_keys};
  std::shared_ptr<ManualClock> clock_ = std::make_shared<ManualClock>();
  SimulatedDisk disk_{FileSystem::in_place};
  FullContents expected_;
  std::set<std::string> written_keys_;  // In this step, which protects them from eviction.
  std::size_t turn_ = 0;
  std::array<Store, 3> handles_{open_handle(), open_handle(), open_handle()};
  Store reader_ = Store::open(disk_.get_path(), {.read_only = true, .clock = clock_});
  TempDirectory replica_directory_;
  Replica replica_{open_deterministic(open_directory(replica_directory_.get_path(), true),
                                      {.clock = clock_}, {.role = Role::replica})};
};

TEST_P(AttributeModelTest, AgreesWithMapAndSurvivesPowerLoss) {
  const bool has_quota = get_case().policy != Eviction::noeviction;
  // The step at which a store reaches max_disk depends on its random hash seed.
  const auto awaits_eviction = [&] {
    return has_quota && handles_.at(turn_).stats().evicted_keys == 0;
  };
  for (int step = 0; step < (kSanitized ? 1500 : 5000) || (step < 20'000 && awaits_eviction());
       ++step) {
    ASSERT_NO_THROW(run_step()) << "step " << step;
    ASSERT_FALSE(HasFailure()) << "step " << step;
  }
  EXPECT_TRUE(read_full_contents(disk_.get_path()) == expected_);
  EXPECT_THAT(check(disk_.get_path()).damage, ::testing::IsEmpty());
  const Stats stats = handles_.at(turn_).stats();
  EXPECT_EQ(stats.evicted_keys > 0, has_quota);
  EXPECT_EQ(stats.background_error, "");
}

INSTANTIATE_TEST_SUITE_P(
    Seed, AttributeModelTest,
    ::testing::Combine(::testing::Range(0, get_seed_multiplier()),
                       ::testing::Values(QuotaCase{unlimited, unlimited, Eviction::noeviction},
                                         QuotaCase{unlimited, 200, Eviction::allkeys_adaptive},
                                         QuotaCase{4_MiB, unlimited, Eviction::allkeys_lru})));

}  // namespace
}  // namespace ttlstore::test
