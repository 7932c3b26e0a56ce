#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/fixture.hpp"

namespace ttlstore::test {

// A store's entries at one position, including expired ones.
struct StoreContents {
  Position position;
  std::map<std::string, Item> items;

  bool operator==(const StoreContents&) const = default;
  friend std::ostream& operator<<(std::ostream& stream, const StoreContents& contents);
};

[[nodiscard]] StoreContents read_store_contents(const fs::path& directory);

// Returns a snapshot for Replica::seed().
[[nodiscard]] std::string dump_for_replica(const fs::path& directory);
void resync_from(Replica& replica, const std::string& stream, bool reseed = false);

// Reads chunks up to the end of the log.
[[nodiscard]] std::vector<std::string> read_chunks(Feed& feed, std::size_t max_bytes = 256_KiB);

// Returns the enumerator's name, such as "resuming".
[[nodiscard]] std::string get_event_name(const FollowEvent& event);

// Follows once, and returns the event names, which are usually kResumed or kResynced.
std::string catch_up(Replica& replica, const fs::path& source, FollowOptions options = {});
inline constexpr const char* kResumed = "resuming caught_up";
inline constexpr const char* kResynced = "seeding seeded caught_up";

// Removes all earlier changes from the log.
void trim_log(Store& store);

// Replaces the contents with the entries that fill_store() would set.
void load_replacement(Store& store, std::uint64_t count, std::size_t value_size);

// Replaces the files in `directory` with those of `copy`, keeping the directory's inode.
void restore_files(const fs::path& directory, const fs::path& copy);

// Like StoreTest's stores, these have I/O hooks and no background expiry.
[[nodiscard]] Store open_hooked_store(const fs::path& path, const Options& options,
                                      std::shared_ptr<Hooks> hooks);
[[nodiscard]] Replica open_hooked_replica(const fs::path& path, const Options& options,
                                          std::shared_ptr<Hooks> hooks);

// `dir` is the source's directory.
class ReplicationTest : public StoreTest {
 protected:
  [[nodiscard]] Replica open_replica_at(const fs::path& path, Options options = {});

  // Opens a new replica and runs a full resync from the source.
  [[nodiscard]] Replica open_synced_replica(const fs::path& path, Options options = {});

  fs::path target = temp_dir.get_path() / "target";
  fs::path sibling = temp_dir.get_path() / "sibling";
  std::shared_ptr<ManualClock> replica_clock = std::make_shared<ManualClock>();
  std::shared_ptr<Hooks> replica_hooks = std::make_shared<Hooks>();
};

}  // namespace ttlstore::test
