// Injects a failure at each I/O step, and exhausts file descriptors and address space.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <sstream>

#include "base/error.hpp"
#include "engine/engine.hpp"
#include "file/directory_wrapper.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

using KeyValueMap = std::map<std::string, std::string>;

KeyValueMap read_contents(const fs::path& directory) {
  KeyValueMap contents;
  Snapshot::take(directory).for_each(
      [&](const Entry& entry) { contents.emplace(entry.key, entry.value); });
  return contents;
}

// Runs every kind of I/O on a store, and tracks the expected contents after each failure.
class IoScenario {
 public:
  IoScenario(std::function<Store()> open, const fs::path& directory)
      : open_(std::move(open)), directory_(directory) {}

  void run() {
    for (const char* key : {"a", "b"}) set(key, make_random_bytes(failure_count_, 40'000));
    run_step(expected_, [](Store& store) { store.checkpoint(); });
    run_step({{"b", "1"}, {"c", "2"}}, [&](Store& store) {
      Load load(store, {.mode = LoadMode::replace});
      for (const Entry& entry : {Entry{"b", "1"}, Entry{"c", "2"}}) load.add(entry);
      load.commit();
    });
    run_step(expected_, [](Store& store) { store.compact(); });
    const std::string large(1_MiB, 'x');
    run_step({{"large", large}}, [&](Store& store) {
      Load load(store, {.mode = LoadMode::replace});
      load.add({"large", large});
      load.commit();
    });
    set("d", "3");
    run_step(expected_, [](Store& store) { store.set_limits({.max_keys = 100}); });
    run_step(expected_, [](Store& store) { store.close(); });
  }

  [[nodiscard]] int get_failure_count() const { return failure_count_; }

  // Call after the fault is cleared.
  void verify() {
    store_.reset();
    const KeyValueMap found = read_contents(directory_);
    EXPECT_TRUE(found == expected_ || (possible_contents_ && found == *possible_contents_));
    EXPECT_TRUE(check(directory_).damage.empty());
    expected_ = found;
    possible_contents_.reset();
  }

  std::function<void()> clear_fault = [] {};

 private:
  void set(const std::string& key, const std::string& value) {
    KeyValueMap after = expected_;
    after[key] = value;
    run_step(after, [&](Store& store) { store.set(key, value); });
  }

  void run_step(KeyValueMap after, const std::function<void(Store&)>& work) {
    try {
      if (!store_) store_ = open_();
      work(*store_);
      expected_ = std::move(after);
    } catch (const Error& error) {
      ++failure_count_;
      clear_fault();
      EXPECT_NE(error.code(), Errc::damaged) << error.what();
      if (!store_) return;
      const bool is_closed = throws_error([&] { std::ignore = store_->size(); }, Errc::closed, "");
      if (error.code() == Errc::sync_failed) {
        EXPECT_ERROR(store_->set("rejected", "v"), is_closed ? Errc::closed : Errc::sync_failed,
                     "");
        possible_contents_ = std::move(after);
        return verify();
      }
      if (is_closed) return;
      for (const auto& [key, value] : expected_)
        EXPECT_TRUE(store_->get(key) == value) << error.what();
      EXPECT_TRUE(read_contents(directory_) == expected_) << error.what();
    }
  }

  std::function<Store()> open_;
  fs::path directory_;
  std::optional<Store> store_;
  KeyValueMap expected_;
  std::optional<KeyValueMap> possible_contents_;
  int failure_count_ = 0;
};

class IoFailureTest : public StoreTest {
 protected:
  [[nodiscard]] IoScenario make_scenario(Sync sync) {
    dir = temp_dir.get_path() / std::to_string(++scenario_count_);
    const auto open_store = [this, sync] {
      return Store(std::make_unique<store::Engine>(
          wrap_with_hooks(open_directory(dir, true), hooks), Options{.sync = sync, .clock = clock},
          store::InternalOptions{kHashSeed, false, false}));
    };
    return {open_store, dir};
  }

  // Isolates resource limits from the test process. Returns the child's exit status.
  static int run_in_child(const std::function<int()>& body) {
    std::fflush(nullptr);
    const pid_t child = ::fork();
    if (child == 0) {
      const int status = body();
      std::fflush(nullptr);
      ::_exit(HasFailure() ? 99 : status);
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }

  static void set_resource_limit(int resource, std::uint64_t soft_limit) {
    rlimit limits{};
    ::getrlimit(resource, &limits);
    limits.rlim_cur = std::min<rlim_t>(soft_limit, limits.rlim_max);
    ASSERT_EQ(::setrlimit(resource, &limits), 0);
  }

 private:
  int scenario_count_ = 0;
};

TEST_F(IoFailureTest, EachStepOfIoCanFailWithoutCorruption) {
  for (const auto& [sync, number] : {std::pair(Sync::always, EIO), std::pair(Sync::no, ENOSPC)}) {
    int reported = 0;
    for (int failing_step = 0, steps = 1; failing_step < steps && !HasFailure(); ++failing_step) {
      steps = 0;
      std::string failed;
      hooks->set([&, error_number = number](const std::string& step) {
        if (steps++ == failing_step) throw make_system_error(error_number, failed = step);
      });
      IoScenario scenario = make_scenario(sync);
      scenario.run();
      hooks->set({});
      scenario.verify();
      reported += scenario.get_failure_count();
      EXPECT_FALSE(HasFailure()) << "after step " << failing_step << ", " << failed;
      fs::remove_all(dir);
      steps = std::max(steps, failed.empty() ? 0 : failing_step + 2);
    }
    EXPECT_GT(reported, 50);
  }
}

TEST_F(IoFailureTest, ReportsBackgroundErrorToApplication) {
  Store store = open({.max_memory = 1_MiB});
  hooks->inject_error("allocate", ".mdb", EIO);
  EXPECT_ERROR(fill_store(store, 100'000, 10), make_error_code(std::errc::io_error), ".mdb");
  EXPECT_TRUE(
      wait_until([&] { return store.stats().background_error.find(".mdb") != std::string::npos; }));

  hooks->inject_error("sync", ".log", EIO);
  const auto is_rejected = [&] {
    return throws_error(
        [&] {
          store.erase_matching("key:1*");
          store.clear();
        },
        Errc::sync_failed, "reopened");
  };
  EXPECT_TRUE(wait_until([&] { return static_cast<bool>(is_rejected()); }));
}

TEST_F(IoFailureTest, FailedSyncOfFinishedSegmentStopsWrites) {
  Store store = open({.sync = Sync::no});
  fill_store(store, 1000, 100);
  log::Writer& writer = store::get_engine(store).write_path->wal;
  hooks->inject_error("sync", ".log", EIO);
  EXPECT_ERROR(writer.sync_finished_segments(), Errc::sync_failed, ".log");
  hooks->set({});
  EXPECT_ERROR(store.set("rejected", "v"), Errc::sync_failed, "reopened");
}

// Fails the next open_in_place() with EMFILE once `should_fail` is set.
class FailingOpenDirectory final : public DirectoryWrapper {
 public:
  FailingOpenDirectory(const fs::path& path, std::atomic<bool>& should_fail)
      : DirectoryWrapper(open_directory(path, true)), should_fail_(should_fail) {}

  std::unique_ptr<File> open_in_place(const std::string& name) override {
    if (should_fail_.exchange(false)) throw make_system_error(EMFILE, "open", name);
    return DirectoryWrapper::open_in_place(name);
  }

 private:
  std::atomic<bool>& should_fail_;
};

TEST_F(IoFailureTest, BackgroundSyncRetriesAfterFailedOpen) {
  std::atomic<bool> should_fail = false;
  Store store(std::make_unique<store::Engine>(
      std::make_unique<FailingOpenDirectory>(dir, should_fail), Options{.clock = clock},
      store::InternalOptions{kHashSeed, false}));
  ipc::LogState& shared = store::get_engine(store).coordinator.control.log;
  ++shared.replacement_count;  // The next sync reopens its segment.
  should_fail = true;
  store.set("k", "v");
  EXPECT_TRUE(wait_until([&] { return shared.synced_address > shared.append_start; }));
  EXPECT_FALSE(should_fail.load());
}

TEST_F(IoFailureTest, WriteWhoseSyncCannotStartIsNotRepeatable) {
  std::atomic<bool> should_fail = false;
  Store store(std::make_unique<store::Engine>(
      std::make_unique<FailingOpenDirectory>(dir, should_fail),
      Options{.sync = Sync::always, .clock = clock},
      store::InternalOptions{.hash_seed = kHashSeed, .has_threads = false}));
  ++store::get_engine(store).coordinator.control.log.replacement_count;
  should_fail = true;
  EXPECT_ERROR(store.increment("k"), Errc::sync_failed, "has taken effect");
  EXPECT_EQ(store.increment("k"), 2);
}

TEST_F(IoFailureTest, DescriptorExhaustionAtEachStepLosesNoData) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs descriptors of its own";
  const auto in_use = std::distance(fs::directory_iterator("/proc/self/fd"), {});
  int total_failures = 0;
  for (int extra_descriptors = 0; extra_descriptors < 16; ++extra_descriptors) {
    IoScenario scenario = make_scenario(Sync::no);
    const int failures = run_in_child([&] {
      scenario.clear_fault = [] { set_resource_limit(RLIMIT_NOFILE, 1024); };
      set_resource_limit(RLIMIT_NOFILE, in_use + extra_descriptors);
      scenario.run();
      scenario.clear_fault();
      scenario.verify();
      return scenario.get_failure_count();
    });
    ASSERT_LE(failures, 1) << extra_descriptors;
    total_failures += failures;
  }
  EXPECT_THAT(total_failures, ::testing::AllOf(::testing::Gt(4), ::testing::Lt(16)));
  EXPECT_EQ(0, run_in_child([&] {
              set_resource_limit(RLIMIT_NOFILE, in_use + 1);
              EXPECT_ERROR(Store::open(dir), make_error_code(std::errc::too_many_files_open),
                           "ulimit -n");
              return 0;
            }));
}

TEST_F(IoFailureTest, DescriptorExhaustionBesideWriterIsNotReportedAsLocked) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs descriptors of its own";
  const int status = run_in_child([&] {
    const Store first = open();
    for (std::uint64_t limit = 3; limit < 1024; ++limit) {
      set_resource_limit(RLIMIT_NOFILE, limit);
      try {
        const Store second = open();
        return 0;
      } catch (const Error& error) {
        EXPECT_NE(error.code(), Errc::locked) << error.what();
      }
    }
    return 1;
  });
  EXPECT_EQ(status, 0);
}

TEST_F(IoFailureTest, HundredStoresFitInDefaultDescriptorLimit) {
  if (kSanitized) GTEST_SKIP() << "too slow under a sanitizer";
  EXPECT_EQ(0, run_in_child([&] {
              set_resource_limit(RLIMIT_NOFILE, 1024);
              std::vector<Store> stores;
              for (int number = 0; number < 100; ++number) {
                stores.push_back(Store::open(temp_dir.get_path() / std::to_string(number)));
                fill_store(stores.back(), 100, 10, 1h);
                stores.back().checkpoint();
              }
              for (Store& store : stores) expect_filled(store, 100, 10);
              return 0;
            }));
}

TEST_F(IoFailureTest, AddressSpaceRunsOutWithClearErrorAndNoDataLoss) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer reserves terabytes";
  int total_failures = 0;
  for (const std::uint64_t mebibytes : {16, 40, 56, 64, 72, 80, 96, 112, 128, 512}) {
    dir = temp_dir.get_path() / std::to_string(mebibytes);
    const int failure_count = run_in_child([&] {
      const std::string value = make_random_bytes(0, 1000);
      std::uint64_t keys = 0;
      std::optional<Error> failure;
      set_resource_limit(RLIMIT_AS, mebibytes * 1_MiB);
      try {
        Store store = Store::open(dir);
        for (; keys < 30'000; ++keys) store.set(make_key(keys), value, 1h);
        store.close();
      } catch (const Error& error) {
        failure = error;
      }
      set_resource_limit(RLIMIT_AS, RLIM_INFINITY);
      if (failure) {
        EXPECT_THAT(failure->what(), ::testing::HasSubstr("ulimit -v"));
      }
      EXPECT_GE(Store::open(dir).size(), keys);
      return failure ? 1 : 0;
    });
    ASSERT_LE(failure_count, mebibytes < 512 ? 1 : 0) << mebibytes << " MiB";
    total_failures += failure_count;
    fs::remove_all(dir);
  }
  EXPECT_GT(total_failures, 4);
}

}  // namespace
}  // namespace ttlstore::test
