#pragma once

#include "ipc/ipc_fixture.hpp"

namespace ttlstore::test {

struct FullEntry {
  std::string value;
  ItemInfo info;

  bool operator==(const FullEntry&) const = default;
};

using FullContents = std::map<std::string, FullEntry>;

// Every stored key, including the stale and the expired ones. No entry has `is_stale` set.
[[nodiscard]] inline FullContents read_full_contents(const fs::path& directory) {
  FullContents contents;
  Snapshot::take(directory, {.for_replica = true}).for_each([&](const Entry& entry) {
    contents[std::string(entry.key)] = {std::string(entry.value),
                                        {entry.value.size(), entry.deadline,
                                         std::string(entry.metadata), entry.tags, entry.stale_for}};
  });
  return contents;
}

inline void run_purge(Store& store) {
  store::run_background_task(store::get_engine(store), store::BackgroundTask::purge);
}

}  // namespace ttlstore::test
