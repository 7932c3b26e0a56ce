// Corrupts a store at random, and compares every read path with the expected contents.
#include <algorithm>

#include "fault/corruption/corruption.hpp"

namespace ttlstore::test {
namespace {

using Shutdown = ReferenceStore::Shutdown;

class CorruptionTrial {
 public:
  CorruptionTrial(const ReferenceStore& reference, const Corruption& corruption, fs::path dir)
      : reference_(reference), corruption_(corruption), directory_(std::move(dir)) {}

  // Returns a description of the outcome.
  std::string run(bool read_only) {
    write_files(directory_, corruption_.files);
    check_report_ = check(directory_);
    for (const Damage& damage : check_report_.damage) expect_corrupt_file(damage.file);
    const bool lost_tail = check_report_.sequence < reference_.last_sequence &&
                           check_report_.sequence >= get_min_sequence();
    expected_ =
        reference_.get_contents_at(lost_tail ? check_report_.sequence : reference_.last_sequence);
    if (check_report_.damage.empty()) {
      EXPECT_EQ(check_report_.keys, expected_.size());
    }

    run_read([&] { verify_dump(); });
    run_read([&] { verify_reads(read_only); });
    if (check_report_.damage.empty()) return lost_tail ? "treated as a power loss" : "harmless";
    write_files(directory_, corruption_.files);
    return verify_repair() ? "detected, repaired without loss" : "detected, repaired with loss";
  }

 private:
  // After a kill, only the sync mark gives a lower bound on the log's length.
  [[nodiscard]] std::uint64_t get_min_sequence() const {
    if (reference_.synced_sequence == reference_.last_sequence || !corruption_.affects_file(".log"))
      return reference_.last_sequence;
    const auto loses_mark = [&](const std::string& name) {
      const auto file = corruption_.files.find(name);
      return file != corruption_.files.end() && file->second.size() > 1_KiB &&
             file->second.substr(512, 40) != reference_.files.at(name).substr(512, 40);
    };
    return !corruption_.is_one_byte() && std::ranges::any_of(corruption_.corrupt_files, loses_mark)
               ? reference_.checkpoint_sequence
               : reference_.synced_sequence;
  }

  void expect_corrupt_file(const fs::path& file) const {
    EXPECT_THAT(corruption_.corrupt_files, ::testing::Contains(file.filename().string()));
  }

  void run_read(const std::function<void()>& read) const {
    try {
      read();
    } catch (const CorruptionError& error) {
      EXPECT_FALSE(check_report_.damage.empty()) << "check missed this: " << error.what();
      EXPECT_THAT(error.what(), ::testing::HasSubstr(error.get_damage().file.string()));
      expect_corrupt_file(error.get_damage().file);
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
  }

  void verify_dump() const {
    Contents dumped;
    Snapshot::take(directory_, {.clock = std::make_shared<ManualClock>()})
        .for_each([&](const Entry& entry) {
          dumped[std::string(entry.key)] = {std::string(entry.value), entry.deadline};
        });
    EXPECT_TRUE(dumped == expected_) << "the dump differs";
  }

  void verify_reads(bool read_only) const {
    Store store(open_deterministic(open_directory(directory_, false), {.read_only = read_only}));
    EXPECT_EQ(store.size(), expected_.size());
    for (const std::string& key : reference_.keys) {
      run_read([&] {
        const std::optional<Item> item = store.get_with_deadline(key);
        EXPECT_TRUE(expected_.contains(key) ? item == expected_.at(key) : !item) << key;
      });
    }
    run_read([&] {
      const auto get_key = &Contents::value_type::first;
      EXPECT_TRUE(std::ranges::equal(scan_all(store), expected_, {}, {}, get_key))
          << "the scan differs";
    });
  }

  // Returns a predicate for the keys whose stored data the corruption may have affected.
  [[nodiscard]] std::function<bool(const std::string&)> make_risk_predicate() const {
    std::set<std::uint32_t> partitions;
    for (const auto& [name, partition] : reference_.table_partitions) {
      if (corruption_.affects_file(name)) partitions.insert(partition);
    }
    const auto logged = reference_.get_keys_changed_after(corruption_.affects_file(".log")
                                                              ? reference_.checkpoint_sequence
                                                              : reference_.last_sequence);
    return [=, hasher = KeyHasher(kHashSeed)](const std::string& key) {
      return logged.contains(key) || partitions.contains(hasher(key).partition);
    };
  }

  // Returns true if the repair lost nothing.
  bool verify_repair() const {
    const RepairReport report = repair(directory_);
    EXPECT_EQ(report.damage.size(), check_report_.damage.size());
    EXPECT_THAT(check(directory_).damage, ::testing::IsEmpty());
    for (const fs::path& path : report.set_aside) {
      EXPECT_TRUE(read_file(path) == corruption_.files.at(path.stem())) << path;
    }
    Store store(open_deterministic(open_directory(directory_, false), {}));
    const Contents kept = scan_contents(store);
    EXPECT_EQ(report.kept_keys, kept.size());

    const auto is_at_risk = make_risk_predicate();
    std::size_t mismatch_count = 0;
    int unrelated_count = 0;
    for (const std::string& key : reference_.keys) {
      const auto item = kept.find(key);
      const bool is_kept = item != kept.end();
      if (expected_.contains(key) ? is_kept && item->second == expected_.at(key) : !is_kept)
        continue;
      ++mismatch_count;
      unrelated_count += is_at_risk(key) ? 0 : 1;
      if (!is_kept) continue;
      EXPECT_TRUE(is_at_risk(key)) << key;
      EXPECT_TRUE(reference_.was_written(key, item->second.value)) << key;
      EXPECT_TRUE(report.older_values_may_have_returned) << key;
    }
    // Repair deletes the key in a corrupt record, and the corruption may be in that key.
    EXPECT_LE(unrelated_count,
              corruption_.affects_file(".log") && corruption_.is_in_place() ? 1 : 0);
    if (!report.older_values_may_have_returned) {
      EXPECT_EQ(report.lost_keys, mismatch_count);
    }
    // One corrupt log byte invalidates its batch, and at worst the next record in the checksum
    // chain.
    if (corruption_.is_one_byte() && corruption_.affects_file(".log")) {
      EXPECT_LE(mismatch_count, 2 * ReferenceStore::kMaxBatchSize);
    }
    store.set("after", "the repair");
    return mismatch_count == 0;
  }

  const ReferenceStore& reference_;
  const Corruption& corruption_;
  const fs::path directory_;
  CheckReport check_report_;
  Contents expected_;
};

// Even seeds are for the closed store, and odd ones for the killed.
void run_corruption_trials(Shutdown shutdown) {
  const auto first = static_cast<std::uint64_t>(shutdown);
  const std::optional<std::uint64_t> replay_seed = get_replay_seed();
  if (replay_seed && *replay_seed % 2 != first) GTEST_SKIP() << "the seed is for the other store";
  const std::uint64_t trial_count = replay_seed ? 1 : are_long_tests_enabled() ? 5000 : 100;

  const ReferenceStore reference(shutdown);
  const ReferenceStore other_store(shutdown);
  const TempDirectory scratch;
  std::map<std::string, int> outcomes;
  for (std::uint64_t trial = 0; trial < trial_count && !::testing::Test::HasFailure(); ++trial) {
    const std::uint64_t seed = replay_seed.value_or(first + 2 * trial);
    TestRandom random(seed);
    const Corruption corruption(reference, other_store, random);
    SCOPED_TRACE(::testing::Message()
                 << corruption.get_kind_name() << " "
                 << ::testing::PrintToString(corruption.corrupt_files) << " at "
                 << corruption.offset << "; replay it with TTLSTORE_SEED=" << seed);
    EXPECT_NO_THROW(++outcomes[CorruptionTrial(reference, corruption, scratch.get_path() / "store")
                                   .run(random.one_in(2))]);
  }
  if (::testing::Test::HasFailure()) return;
  std::cout << trial_count << " corruptions:\n";
  for (const auto& [outcome, count] : outcomes)
    std::cout << "  " << outcome << ": " << count << '\n';
}

TEST(RandomCorruptionTest, ClosedStoreNeverReturnsWrongData) {
  run_corruption_trials(Shutdown::closed);
}
TEST(RandomCorruptionTest, KilledStoreNeverReturnsWrongData) {
  run_corruption_trials(Shutdown::killed);
}

}  // namespace
}  // namespace ttlstore::test
