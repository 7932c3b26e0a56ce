#include <sstream>

#include "file/scratch_directory.hpp"
#include "formats/aof_replayer.hpp"
#include "formats/export.hpp"
#include "formats/jsonl_reader.hpp"
#include "fuzz/sample_store.hpp"
#include "fuzz/target.hpp"
#include "replication/chunk.hpp"
#include "snapshot/format.hpp"

namespace ttlstore::test {
namespace {

using namespace std::string_literals;

// Exports every entry except the large value.
std::string export_sample(formats::Format format) {
  Snapshot snapshot = Snapshot::take(get_sample_store(),
                                     {.match = "[^l]*", .clock = std::make_shared<ManualClock>()});
  std::ostringstream out;
  formats::export_snapshot(snapshot, format, out);
  return out.str();
}

// Reads every byte, so that the sanitizer detects an invalid view.
void touch_entry(const Entry& entry) {
  for (const std::string_view bytes : {entry.key, entry.value}) {
    static volatile std::size_t sink = 0;
    sink = sink + std::hash<std::string>()(std::string(bytes));
  }
}

std::unique_ptr<store::Engine> open_scratch_engine(TimePoint now, Role role) {
  const auto clock = std::make_shared<ManualClock>();
  clock->set(now);
  return open_deterministic(open_scratch_directory(open_directory(get_fuzz_directory(), false)),
                            {.max_memory = 1_MiB, .sync = Sync::no, .clock = clock},
                            {.role = role, .is_temporary = true});
}

}  // namespace

// Mutated compressed bytes rarely decompress, so an input without the magic is a raw block.
FuzzTarget fuzz_snapshot() {
  snapshot::BlockBuilder block(0);
  block.add("key", "value", {});
  const std::string attributes = Attributes::encode(
      SetOptions{.metadata = "m", .tags = {"t"}, .stale_for = std::chrono::seconds(1)});
  block.add("", "another", {5000, Attributes(attributes)});
  return {{export_sample(formats::Format::snapshot), block.finish()}, [](std::string_view input) {
            const auto touch = [](std::string_view key, std::string_view value,
                                  const KeyProperties& properties) {
              touch_entry(add_properties(Entry{key, value}, properties));
            };
            if (!input.starts_with(snapshot_magic.front())) {
              snapshot::read_block(input, 0, touch);
              return;
            }
            std::istringstream in{std::string(input)};
            snapshot::FrameReader(in).read_entries(touch);
          }};
}

FuzzTarget fuzz_feed() {
  Store source(open_deterministic(open_directory(get_fuzz_directory() / "source", true), {}));
  source.set("cleared", "value");
  source.clear();
  source.batch([](Batch& batch) {
    batch.set("first", "value", 1h);
    batch.set("second", "");
  });
  source.persist("first");
  source.erase("second");
  return {{std::string(Feed::open(get_fuzz_directory() / "source").next_chunk().value())},
          [](std::string_view input) {
            std::ignore = replication::decode_chunk(input);  // Cheaper than opening a replica.
            Replica replica(open_scratch_engine(kStartTime, Role::replica));
            replica.apply(input);
            for (const std::string& key : scan_all(replica.store())) {
              std::ignore = replica.store().get_with_deadline(key);
            }
          }};
}

FuzzTarget fuzz_rdb() {
  // A checksum of zero is not verified. The exporter writes no integers, LZF or other types.
  std::string own = export_sample(formats::Format::rdb);
  own.replace(own.size() - 8, 8, 8, '\0');
  const std::string others =
      "REDIS0011\xfe\x01\x00\xc0\x07\xc1\x01\x02\x00\x01z\xc3\x05\x0a\x00z\xe0\x00\x00"
      "\x01\x01l\x02\x01x\x01y\x04\x01h\x01\x01k\x01v\xff"s +
      std::string(8, '\0');
  return {{own, others}, [](std::string_view bytes) {
            for (const auto database : {std::optional<std::uint64_t>(), std::optional(0UL)}) {
              formats::BufferedReader input{std::string(bytes)};
              formats::read_rdb(
                  input, [](const formats::RdbKey& key) { touch_entry(key.entry); }, database);
            }
          }};
}

FuzzTarget fuzz_aof() {
  return {
      {export_sample(formats::Format::resp),
       "SET a 1 PX 100\nINCRBY a 5\nINCRBYFLOAT a 0.5\nAPPEND a \"x\\x00\"\nSETRANGE a 9 y\n",
       "SETBIT b 9 1\nBITFIELD b OVERFLOW SAT INCRBY i5 3 7 SET u8 #1 9\nBITOP XOR c b b\n",
       "MULTI\nMSET a 1 b 2\nRENAME a c\nCOPY c d DB 1\nMOVE b 2\nEXEC\nSWAPDB 0 1\nFLUSHDB\n",
       "SELECT 3\nRPUSH l x\nLPOP l\nSETNX l 1\nEXPIRE l 9 GT\nGETEX l PERSIST\nDEL l\n",
       "RESTORE r 0 \"\\x00\\x01v\\x09\\x00\\x00\\x00\\x00\\x00\\x00\\x00\\x00\\x00\" REPLACE\n"},
      [](std::string_view bytes) {
        formats::AofReplayer replay(Store(open_scratch_engine({}, Role::primary)), kStartTime);
        formats::BufferedReader input{std::string(bytes)};
        replay.replay_file(input);
        replay.for_each([](const formats::RdbKey& key) { touch_entry(key.entry); });
      }};
}

FuzzTarget fuzz_jsonl() {
  return {{export_sample(formats::Format::jsonl), R"({"key":"\u00e9","value":"","ttl_ms":5})"},
          [](std::string_view bytes) {
            formats::BufferedReader input{std::string(bytes)};
            formats::read_jsonl(input, kStartTime, touch_entry);
          }};
}

}  // namespace ttlstore::test
