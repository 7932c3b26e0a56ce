// Several writable handles take random turns on one store, and are compared with a std::map.
#include <gmock/gmock.h>

#include <ttlstore/check.hpp>

#include "fault/power_loss/simulated_disk.hpp"
#include "ipc/ipc_fixture.hpp"
#include "recovery/integrity_check.hpp"

namespace ttlstore::test {
namespace {

struct SharingCase {
  std::uint64_t max_disk;
  Eviction policy;
  std::size_t max_value_size;
};

class SharingModelTest : public ::testing::TestWithParam<std::tuple<int, SharingCase>> {
 protected:
  using Checksums = std::map<std::string, std::uint64_t>;

  [[nodiscard]] static const SharingCase& get_case() { return std::get<1>(GetParam()); }

  Store open_handle() {
    const auto apply_removal = [this](Store&, const Change& change) {
      EXPECT_TRUE(removals_.emplace(change.sequence, change.key).second);
    };
    return Store(open_deterministic(disk_.open(), {.max_memory = 256_KiB << random_.next_below(4),
                                                   .max_disk = get_case().max_disk,
                                                   .eviction = get_case().policy,
                                                   .sync = Sync::no,
                                                   .on_removal = apply_removal,
                                                   .clock = clock_}));
  }

  std::string pick_key() { return make_key(random_.next_below(random_.one_in(2) ? 50 : 20'000)); }

  // Applies the changes since the last call in log order: the step's own, and the DELs that were
  // reported. Each sequence number must be exactly one of those.
  void update_model(Store& store, Contents written = {},
                    const std::vector<std::string>& erased = {}) {
    for (std::optional<Store>& handle : handles_) {
      if (handle) store::get_engine(*handle).runner.notify_pending_removals();
    }
    auto next_erased = erased.begin();
    for (const std::uint64_t end = store::get_engine(store).get_log_end().sequence;
         sequence_ < end;) {
      if (const auto removal = removals_.extract(++sequence_)) {
        ASSERT_EQ(expected_.erase(removal.mapped()), 1) << removal.mapped();
        history_.emplace_back(removal.mapped(), std::nullopt);
      } else if (!written.empty()) {
        auto node = written.extract(written.begin());
        history_.emplace_back(node.key(), compute_checksum(node.mapped().value));
        expected_[node.key()] = std::move(node.mapped());
      } else {
        ASSERT_TRUE(next_erased != erased.end()) << sequence_;
        expected_.erase(*next_erased);
        history_.emplace_back(*next_erased++, std::nullopt);
      }
    }
    ASSERT_TRUE(written.empty());
  }

  void write_items(Store& store) {
    Contents items;
    for (std::uint64_t count = random_.one_in(6) ? 4 : 1; count > 0; --count) {
      const bool is_huge = get_case().max_value_size > 2_KiB && random_.one_in(100);
      const std::size_t max_size = is_huge ? 700_KiB : get_case().max_value_size;
      Item& item = items[pick_key()];
      item.value = make_blob_value(
          2 * random_.next() + (random_.one_in(6) ? 1 : 0),
          max_size - 1 - random_.next_below(max_size / (1 + random_.next_below(4))));
      item.deadline =
          clock_->now() + 1s * (1 + random_.next_below(random_.one_in(5) ? 50 : 50'000));
    }
    const auto& [key, item] = *items.begin();
    if (items.size() > 1) {
      store.batch([&](Batch& batch) {
        for (const auto& [each_key, each] : items)
          batch.set(each_key, each.value, each.deadline.value());
      });
    } else if (random_.one_in(4)) {
      ValueWriter writer = store.open_writer(key, item.deadline.value());
      write_in_pieces(writer, item.value);
      writer.commit();
    } else {
      store.set(key, item.value, item.deadline.value());
    }
    update_model(store, std::move(items));
  }

  void expect_key(Store& store, const std::string& key) {
    const auto found = expected_.find(key);
    const bool is_live = found != expected_.end() && found->second.deadline > clock_->now();
    EXPECT_TRUE(store.get_with_deadline(key) ==
                (is_live ? std::optional(found->second) : std::nullopt))
        << key;
  }

  // The recovered store must be a prefix of the history that has all that any handle has synced.
  void check_power_loss() {
    SimulatedDisk crashed_disk(disk_, SimulatedDisk::Crash::power_loss, random_.next());
    EXPECT_THAT(store::check(*crashed_disk.open()).damage, ::testing::IsEmpty());
    Store store(open_deterministic(crashed_disk.open(), {}, {.is_temporary = true}));
    Checksums actual;
    for (const auto& [key, item] : scan_contents(store)) actual[key] = compute_checksum(item.value);
    const std::uint64_t sequence = store.stats().sequence;
    ASSERT_GE(sequence, synced_sequence_);
    Checksums prefix;
    for (const auto& [key, checksum] : std::span(history_).first(sequence)) {
      prefix.erase(key);
      if (checksum) prefix[key] = *checksum;
    }
    EXPECT_TRUE(actual == prefix) << sequence;
  }

  void run_step() {
    // The last handle mostly sleeps, and so misses whole checkpoints.
    if (random_.one_in(3)) turn_ = random_.one_in(300) ? 3 : random_.next_below(3);
    std::optional<Store>& handle = handles_.at(turn_);
    if (!handle) handle = open_handle();
    Store& store = *handle;
    const std::string key = pick_key();
    const std::uint64_t choice = random_.next_below(2000);
    if (choice < 1) {
      store.compact();
    } else if (choice < 5) {
      store.close();
      handle = open_handle();
    } else if (choice < 8) {
      store.checkpoint();
    } else if (choice < 11) {
      check_power_loss();
    } else if (choice < 16) {
      store.sync();
      synced_sequence_ = sequence_;
      if (random_.one_in(2)) check_power_loss();
    } else if (choice < 100) {
      using enum store::BackgroundTask;
      store::run_background_task(
          store::get_engine(store),
          random_.pick(std::array{sync, prepare_segment, checkpoint, collect_blobs}));
    } else if (choice < 120) {
      clock_->advance(2s);
      if (random_.one_in(2)) store.remove_expired();
    } else if (choice < 250) {
      store.erase(key);
      return update_model(store, {}, {key});
    } else if (choice < 800) {
      expect_key(random_.one_in(10) ? reader_ : store, key);
    } else {
      return write_items(store);
    }
    std::ignore = handle->size();
    update_model(*handle);
  }

  TestRandom random_{static_cast<std::uint64_t>(std::get<0>(GetParam())) +
                     get_case().max_value_size};
  std::shared_ptr<ManualClock> clock_ = std::make_shared<ManualClock>();
  SimulatedDisk disk_{FileSystem::in_place};
  Contents expected_;
  std::map<std::uint64_t, std::string> removals_;  // By sequence number.
  std::vector<std::pair<std::string, std::optional<std::uint64_t>>> history_;
  std::uint64_t sequence_ = 0;
  std::uint64_t synced_sequence_ = 0;
  std::size_t turn_ = 0;
  std::array<std::optional<Store>, 4> handles_{open_handle()};
  Store reader_ = Store::open(disk_.get_path(), {.read_only = true, .clock = clock_});
};

TEST_P(SharingModelTest, AgreesWithMapAndSurvivesPowerLoss) {
  for (int step = 0; step < (get_case().max_value_size > 2_KiB ? 4000 : 14'000); ++step) {
    ASSERT_NO_THROW(run_step()) << "step " << step;
    if (step % 16 == 0) {
      Store& store = handles_.at(turn_).value();
      EXPECT_LE(store.stats().used_disk, get_case().max_disk);
      EXPECT_EQ(store.size(), expected_.size());
    }
    ASSERT_FALSE(HasFailure()) << "step " << step;
  }
  Store& last = handles_.at(turn_).value();
  EXPECT_EQ(last.stats().evicted_keys > 100, get_case().max_disk != unlimited);
  last.remove_expired();
  update_model(last);
  for (std::optional<Store>& handle : handles_) {
    if (!handle) continue;
    EXPECT_TRUE(scan_contents(*handle) == expected_);
    EXPECT_EQ(handle->stats().background_error, "");
    handle.reset();
  }
  EXPECT_THAT(check(disk_.get_path()).damage, ::testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(
    Seed, SharingModelTest,
    ::testing::Combine(::testing::Range(0, get_seed_multiplier()),
                       ::testing::Values(SharingCase{unlimited, Eviction::noeviction, 300},
                                         SharingCase{unlimited, Eviction::noeviction, 9_KiB},
                                         SharingCase{4_MiB, Eviction::volatile_lru, 1500},
                                         SharingCase{8_MiB, Eviction::allkeys_adaptive, 2_KiB},
                                         SharingCase{6_MiB, Eviction::allkeys_lru, 30_KiB})));

}  // namespace
}  // namespace ttlstore::test
