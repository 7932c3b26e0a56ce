#include "fault/power_loss/simulated_disk.hpp"

namespace ttlstore::test {
namespace {

TEST(PowerLossTest, ReplacingAHardLinkedSegmentLosesNothing) {
  SimulatedDisk disk(FileSystem::in_place);
  Store store(open_deterministic(disk.open(), {.sync = Sync::always}));
  std::string last_key;
  const auto expect_last_key = [&] {
    for (std::uint64_t seed = 0; seed < 16; ++seed) {
      SimulatedDisk crashed_disk(disk, SimulatedDisk::Crash::power_loss, seed);
      EXPECT_NO_THROW(
          EXPECT_TRUE(Store(open_deterministic(crashed_disk.open(), {})).contains(last_key)));
    }
  };
  store.set(last_key = "before", "value");
  fs::create_hard_link(disk.get_path() / "0000000000000000.log",
                       disk.get_path().parent_path() / "link");
  disk.on_step = [&](const std::string&) { expect_last_key(); };
  store.set("after", "value");
  disk.on_step = {};
  last_key = "after";
  expect_last_key();
}

}  // namespace
}  // namespace ttlstore::test
