#include "fault/corruption/reference_store.hpp"

#include <algorithm>

namespace ttlstore::test {

ReferenceStore::ReferenceStore(Shutdown shutdown) {
  const TempDirectory scratch;
  // Large values stay in the tables. tests/blob corrupts blob files.
  Store store(open_deterministic(open_directory(scratch.get_path(), false), {.sync = Sync::no},
                                 {.min_total_blob_bytes = unlimited}));
  const auto save_files = [&] { earlier_files.push_back(read_files(scratch.get_path())); };
  save_files();

  // Large enough that later checkpoints do not merge the first tables.
  for (const std::string& key : std::span(keys).last(8)) {
    set_key(store, key, make_compressible_bytes(random_.next(), 90_KiB));
  }
  set_key(store, keys.end()[-9], make_compressible_bytes(random_.next(), 270_KiB));
  set_key(store, keys.end()[-10], make_random_bytes(random_.next(), 36_KiB));
  store.compact();
  for (const std::string& key : std::span(keys).first(300)) {
    set_key(store, key, make_compressible_bytes(random_.next(), 400));
  }
  store.compact();
  save_files();
  for (int round = 0; round < 2; ++round) {
    apply_random_changes(store, 70, 1400);
    store.checkpoint();
    save_files();
  }
  checkpoint_sequence = changes_.size();

  for (int round = 0; round < 2; ++round) {
    apply_random_changes(store, 70, 2400);
    store.sync();
    save_files();
  }
  apply_random_changes(store, 10, 400);
  store.sync();
  synced_sequence = changes_.size();
  apply_random_changes(store, 30, 1400);
  last_sequence = changes_.size();
  if (shutdown == Shutdown::closed) {
    store.close();
    synced_sequence = last_sequence;
  }
  files = read_files(scratch.get_path());

  const store::Manifest manifest = store::decode_manifest(files.at(store::kManifestName), {});
  for (std::uint32_t partition = 0; partition < kPartitionCount; ++partition) {
    for (const cold::TableMetadata& table : manifest.partitions[partition].tables) {
      table_partitions[cold::make_table_name(table.number)] = partition;
    }
  }
}

void ReferenceStore::set_key(Commands& target, const std::string& key, const std::string& value) {
  const bool is_persistent = random_.one_in(2);
  const TimePoint deadline = kStartTime + 1h + 1ms * changes_.size();
  target.set(key, value, is_persistent ? Expiry(never) : Expiry(deadline));
  changes_.push_back({key, Item{value, is_persistent ? std::nullopt : std::optional(deadline)}});
}

void ReferenceStore::apply_random_changes(Store& store, int count, std::size_t value_size) {
  const auto change = [&](Commands& target) {
    const std::string& key = random_.pick(std::span(keys).first(330));
    std::optional<Item> item = target.get_with_deadline(key);
    const std::uint64_t choice = item ? random_.next_below(5) : 2;
    if (choice >= 2)
      return set_key(target, key,
                     make_compressible_bytes(random_.next(), 20 + random_.next_below(value_size)));
    if (choice == 0) {
      target.erase(key);
      item.reset();
    } else {
      item->deadline = kStartTime + 2h + 1ms * changes_.size();
      target.expire(key, *item->deadline);
    }
    changes_.push_back({key, std::move(item)});
  };
  for (; count > 0; --count) {
    if (!random_.one_in(8)) {
      change(store);
      continue;
    }
    store.batch([&](Batch& batch) {
      for (std::size_t step = 0; step < kMaxBatchSize; ++step) change(batch);
    });
  }
}

Contents ReferenceStore::get_contents_at(std::uint64_t sequence) const {
  Contents contents;
  for (const auto& [key, item] : std::span(changes_).first(sequence)) {
    if (item) {
      contents[key] = *item;
    } else {
      contents.erase(key);
    }
  }
  return contents;
}

bool ReferenceStore::was_written(const std::string& key, const std::string& value) const {
  return std::ranges::any_of(changes_, [&](const LoggedChange& change) {
    return change.key == key && change.item && change.item->value == value;
  });
}

std::set<std::string> ReferenceStore::get_keys_changed_after(std::uint64_t sequence) const {
  std::set<std::string> changed;
  for (const LoggedChange& change : std::span(changes_).subspan(sequence))
    changed.insert(change.key);
  return changed;
}

}  // namespace ttlstore::test
