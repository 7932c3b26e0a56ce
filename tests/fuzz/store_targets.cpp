#include "fuzz/sample_store.hpp"
#include "fuzz/target.hpp"

namespace ttlstore::test {
namespace {

store::Manifest read_sample_manifest() {
  return store::read_manifest(*open_directory(get_sample_store(), false)).value();
}

void read_everything(Store& store) {
  for (const std::string& key : scan_all(store)) std::ignore = store.get_with_deadline(key);
}

void exercise_store(const Files& files) {
  write_files(get_fuzz_directory(), files);
  const auto clock = std::make_shared<ManualClock>();
  try {
    Store store(open_deterministic(open_directory(get_fuzz_directory(), false),
                                   {.max_memory = 1_MiB, .clock = clock}, {.is_temporary = true}));
    read_everything(store);
    clock->advance(90min);
    store.remove_expired();
  } catch (const Error&) {
    // The corrupt store is still an input for repair().
  }
  repair(get_fuzz_directory());
}

// Returns a target whose input overwrites the sample's file `name` from `offset`.
FuzzTarget make_overlay_target(const std::string& name, std::size_t offset,
                               std::size_t seed_bytes) {
  const Files sample = read_files(get_sample_store());
  return {{sample.at(name).substr(offset, seed_bytes)}, [=](std::string_view input) {
            Files files = sample;
            input = input.substr(0, files[name].size() - offset);
            files[name].replace(offset, input.size(), input);
            exercise_store(files);
          }};
}

}  // namespace

FuzzTarget fuzz_log() {
  const std::string name =
      log::Segment::make_name(read_sample_manifest().get_replay_start().segment);
  return make_overlay_target(name, 0,
                             read_file(get_sample_store() / name).find_last_not_of('\0') + 100);
}

FuzzTarget fuzz_manifest() {
  Files sample = read_files(get_sample_store());
  sample.erase(store::kBackupManifestName);  // Recovery would use it instead of most inputs.
  return {{sample.at(store::kManifestName)}, [=](std::string_view input) {
            std::ignore = store::decode_manifest(input, {});
            Files files = sample;
            files[store::kManifestName] = input;
            exercise_store(files);
          }};
}

FuzzTarget fuzz_table_pages() {
  const cold::TableMetadata table = read_sample_manifest().partitions[0].tables.at(1);
  return make_overlay_target(cold::make_table_name(table.number), 2 * table.file.page_bytes,
                             table.file.bytes);
}

FuzzTarget fuzz_cold_records() {
  const cold::TableMetadata metadata = read_sample_manifest().partitions[0].tables.at(1);
  cold::DictionaryCache dictionaries;
  const cold::Table table(*open_directory(get_sample_store(), false), metadata, dictionaries);
  const std::string_view block = table.get_file().seek({cold::kBlockSection, 0}).payload;
  return make_overlay_target(cold::make_table_name(metadata.number),
                             block.data() - table.get_file().get_mapping().data(), block.size());
}

}  // namespace ttlstore::test
