#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "engine/engine.hpp"
#include "support/deterministic.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

// Returns how many pages of the range are dirty or under writeback, or nullopt before Linux 6.5.
std::optional<std::uint64_t> count_unwritten_pages(const fs::path& path, std::uint64_t start,
                                                   std::uint64_t end) {
  constexpr long kCachestat = 451;
  const FileDescriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  const std::array range{start, end - start};
  std::array<std::uint64_t, 5> counts{};  // Cached, dirty, under writeback, and two of evictions.
  if (::syscall(kCachestat, file.get(), range.data(), counts.data(), 0) != 0) return std::nullopt;
  return counts[1] + counts[2];
}

TEST(LogPrefaultTest, SyncWritesEveryRecordButNoPrefaultedPage) {
  const TempDirectory temp_dir(true);
  Store store(open_deterministic(open_directory(temp_dir.get_path(), true), {.sync = Sync::no}));
  store::Engine& engine = store::get_engine(store);
  if (engine.directory.get_file_system() != FileSystem::in_place)
    GTEST_SKIP() << "the log is not mapped on this file system";

  // Ends in the second huge page of a segment that has a third.
  log::Position end;
  for (std::uint64_t key = 0; end.segment < 16_MiB || end.address < end.segment + 3_MiB; ++key) {
    store.set(make_key(key), std::string(2000, 'v'));
    if (key % 32 == 0) store::run_background_task(engine, store::BackgroundTask::prepare_segment);
    end = engine.get_log_end();
  }
  const fs::path segment = temp_dir.get_path() / log::Segment::make_name(end.segment);
  const std::uint64_t end_offset = end.address - end.segment;
  if (count_unwritten_pages(segment, 2_MiB, end_offset).value_or(0) == 0)
    GTEST_SKIP() << "the kernel reports no dirty pages";

  store.sync();
  // The sync mark has dirtied the first huge page again.
  EXPECT_EQ(count_unwritten_pages(segment, 2_MiB, end_offset), 0);
  // A sanitizer may fill a segment too slowly for a prefault.
  if (!kSanitized) {
    EXPECT_GT(count_unwritten_pages(segment, 4_MiB, 6_MiB), 0);
  }
}

}  // namespace
}  // namespace ttlstore::test
