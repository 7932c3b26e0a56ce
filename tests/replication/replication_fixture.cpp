#include "replication/replication_fixture.hpp"

#include <array>
#include <sstream>

#include "engine/engine.hpp"

namespace ttlstore::test {

std::ostream& operator<<(std::ostream& stream, const StoreContents& contents) {
  return stream << contents.items.size() << " keys at sequence " << contents.position.sequence
                << " of store " << contents.position.store_id << ", checksum "
                << contents.position.checksum;
}

StoreContents read_store_contents(const fs::path& directory) {
  Snapshot snapshot = Snapshot::take(directory, {.for_replica = true});
  StoreContents contents{snapshot.info().position, {}};
  snapshot.for_each([&](const Entry& entry) {
    contents.items[std::string(entry.key)] = {std::string(entry.value), entry.deadline};
  });
  return contents;
}

std::string dump_for_replica(const fs::path& directory) {
  std::ostringstream stream;
  Snapshot::take(directory, {.for_replica = true}).write(stream);
  return std::move(stream).str();
}

void resync_from(Replica& replica, const std::string& stream, bool reseed) {
  std::istringstream in(stream);
  replica.seed(in, reseed);
}

std::vector<std::string> read_chunks(Feed& feed, std::size_t max_bytes) {
  std::vector<std::string> chunks;
  while (const auto chunk = feed.next_chunk(max_bytes)) chunks.emplace_back(*chunk);
  return chunks;
}

std::string get_event_name(const FollowEvent& event) {
  constexpr std::array names{"resuming", "seeding", "seeded", "caught_up", "stalled"};
  return names.at(static_cast<std::size_t>(event.kind));
}

std::string catch_up(Replica& replica, const fs::path& source, FollowOptions options) {
  std::string events;
  options.once = true;
  options.on_event = [&events, listener = options.on_event](const FollowEvent& event) {
    events.append(events.empty() ? "" : " ").append(get_event_name(event));
    if (listener) listener(event);
  };
  replica.follow(source, options);
  return events;
}

void trim_log(Store& store) {
  // The newest segment is never deleted, so force a new one after the old changes.
  store.set("filler", std::string(store.stats().log_bytes, 'x'));
  store.erase("filler");
  store.compact();
}

void load_replacement(Store& store, std::uint64_t count, std::size_t value_size) {
  Load loader(store, {.mode = LoadMode::replace});
  for (std::uint64_t number = 0; number < count; ++number) {
    loader.add({make_key(number), make_random_bytes(number, value_size)});
  }
  loader.commit();
}

void restore_files(const fs::path& directory, const fs::path& copy) {
  for (const fs::path& file : fs::directory_iterator(directory)) fs::remove(file);
  fs::copy(copy, directory);
}

Store open_hooked_store(const fs::path& path, const Options& options,
                        std::shared_ptr<Hooks> hooks) {
  return Store(std::make_unique<store::Engine>(
      wrap_with_hooks(open_directory(path, true), std::move(hooks)), options,
      store::InternalOptions{.hash_seed = kHashSeed, .background_expiry = false}));
}

Replica open_hooked_replica(const fs::path& path, const Options& options,
                            std::shared_ptr<Hooks> hooks) {
  return Replica(std::make_unique<store::Engine>(
      wrap_with_hooks(open_directory(path, true), std::move(hooks)), options,
      store::InternalOptions{
          .hash_seed = kHashSeed, .background_expiry = false, .role = Role::replica}));
}

Replica ReplicationTest::open_replica_at(const fs::path& path, Options options) {
  options.clock = replica_clock;
  return open_hooked_replica(path, options, replica_hooks);
}

Replica ReplicationTest::open_synced_replica(const fs::path& path, Options options) {
  Replica replica = open_replica_at(path, std::move(options));
  EXPECT_EQ(catch_up(replica, dir), kResynced);
  return replica;
}

}  // namespace ttlstore::test
