// The commands that inspect, list and flush keys. Those that modify one key are in src/commands.
#include <algorithm>
#include <charconv>

#include "base/random.hpp"
#include "base/text.hpp"
#include "codec/rdb_writer.hpp"
#include "platform/entropy.hpp"
#include "server/server_context.hpp"

namespace ttlstore::server {
namespace {

using formats::TimeUnit;

constexpr unsigned kReadsMetadata = reads | no_touch;
constexpr formats::KeySpec kAfterSubcommand{2, 2, 1};

void run_exists(Session& session, Command command) {
  session.reply.write_integer(std::ranges::count_if(
      command.subspan(1), [&](std::string_view key) { return session.get_store().contains(key); }));
}

// Reads an empty range of each value, because only a read counts as an access for eviction.
void run_touch(Session& session, Command command) {
  session.reply.write_integer(std::ranges::count_if(command.subspan(1), [&](std::string_view key) {
    return session.get_store().get_range(key, 0, 0).has_value();
  }));
}

void run_type(Session& session, Command command) {
  session.reply.write_status(session.get_store().contains(command[1]) ? "string" : "none");
}

template <TimeUnit Unit>
void run_ttl(Session& session, Command command) {
  const Ttl ttl = session.get_store().ttl(command[1]);
  if (ttl.state != Ttl::State::expires) {
    return session.reply.write_integer(ttl.state == Ttl::State::absent ? -2 : -1);
  }
  const std::uint64_t time =
      (Unit.is_absolute ? ttl.deadline.time_since_epoch() : ttl.left).count();
  session.reply.write_integer((time + Unit.milliseconds / 2) / Unit.milliseconds);
}

void run_dump(Session& session, Command command) {
  const std::string* value = session.find_value(command[1]);
  value != nullptr ? session.reply.write_bulk(formats::encode_dump_payload(*value))
                   : session.reply.write_null();
}

bool uses_lfu_policy(Session& session) {
  const Eviction policy = *session.context.keyspace.get_limits().eviction;
  return policy == Eviction::allkeys_lfu || policy == Eviction::volatile_lfu;
}

[[noreturn]] void throw_not_tracked(const std::string& detail) {
  throw CommandFailure(
      "An LFU maxmemory policy is " + detail +
      " not tracked. Please note that when switching between policies at runtime LRU and LFU data "
      "will take some time to adjust.");
}

void run_object_freq(Session& session, Command command) {
  const auto metadata = session.get_store().get_metadata(command[2]);
  if (!metadata) return session.reply.write_null();
  if (!uses_lfu_policy(session)) throw_not_tracked("not selected, access frequency");
  session.reply.write_integer(metadata->rank);
}

void run_object_idletime(Session& session, Command command) {
  if (!session.get_store().contains(command[2])) return session.reply.write_null();
  if (uses_lfu_policy(session)) throw_not_tracked("selected, idle time");
  session.reply.write_integer(
      session.context.idle_times.get_idle_time(command[2], session.last_active_at).count());
}

// Reports the encoding that Redis would use after a SET. ttlstore has only one encoding.
void run_object_encoding(Session& session, Command command) {
  constexpr std::size_t kMaxEmbstrBytes = 44;
  const auto metadata = session.get_store().get_metadata(command[2]);
  if (metadata && metadata->value_size > kMaxEmbstrBytes) return session.reply.write_bulk("raw");
  const std::string* value = metadata ? session.find_value(command[2]) : nullptr;
  if (value == nullptr) return session.reply.write_null();
  session.reply.write_bulk(parse_int64(*value) ? "int" : "embstr");
}

void run_object_refcount(Session& session, Command command) {
  session.get_store().contains(command[2]) ? session.reply.write_integer(1)
                                           : session.reply.write_null();
}

void run_memory_usage(Session& session, Command command) {
  CommandArguments arguments(command.subspan(2));
  while (!arguments.at_end()) {
    if (arguments.take_option() != "SAMPLES" || arguments.take_integer() < 0)
      formats::throw_invalid_option();
  }
  const auto metadata = session.get_store().get_metadata(command[2]);
  metadata ? session.reply.write_integer(static_cast<std::int64_t>(metadata->memory_bytes))
           : session.reply.write_null();
}

// In Redis, a pattern with over 1,000 runs of `*` before its end matches nothing.
bool has_too_many_wildcards(std::string_view pattern) {
  constexpr int kMaxStarRuns = 1000;
  int runs = 0;
  bool is_in_class = false;
  for (std::size_t index = 0; index + 1 < pattern.size() && runs <= kMaxStarRuns; ++index) {
    if (pattern[index] == '\\') {
      ++index;
    } else if (pattern[index] == '[' || pattern[index] == ']') {
      is_in_class = pattern[index] == '[';
    } else if (pattern[index] == '*' && pattern[index + 1] != '*' && !is_in_class) {
      ++runs;
    }
  }
  return runs > kMaxStarRuns;
}

// Scans about `count` keys, writes those that match as an array, and returns the next cursor.
std::uint64_t write_matching_keys(Session& session, std::uint64_t cursor, std::string_view pattern,
                                  std::uint64_t count) {
  constexpr std::uint64_t kPageKeys = 1024;
  ReplyWriter& reply = session.reply;
  if (has_too_many_wildcards(pattern)) {
    reply.begin_array(0);
    return 0;
  }
  const std::size_t offset = reply.get_bytes().size();
  std::size_t matches = 0;
  do {
    const std::uint64_t step = std::min(count, kPageKeys);
    const ScanPage page = session.get_store().scan(cursor, pattern, step);
    for (const std::string& key : page.keys) reply.write_bulk(key);
    matches += page.keys.size();
    cursor = page.cursor;
    count -= step;
  } while (cursor != 0 && count > 0 && !reply.has_overflowed());
  const std::size_t end_of_keys = reply.get_bytes().size();
  reply.begin_array(matches);
  reply.move_suffix(end_of_keys, offset);
  return cursor;
}

void run_keys(Session& session, Command command) {
  write_matching_keys(session, 0, command[1], unlimited);
}

void run_scan(Session& session, Command command) {
  CommandArguments arguments(command);
  const std::string_view argument = arguments.take_string();
  // As in Redis, the cursor may have a sign or be empty.
  const bool has_sign =
      argument.size() > 1 && (argument.starts_with('-') || argument.starts_with('+'));
  std::uint64_t cursor = 0;
  const auto [end, error] =
      std::from_chars(argument.data() + (has_sign ? 1 : 0), argument.end(), cursor);
  if (!argument.empty() && (error != std::errc() || end != argument.end())) {
    throw CommandFailure("invalid cursor");
  }
  cursor %= store::kScanCursorEnd;
  std::string_view pattern = "*";
  std::int64_t count = 10;
  bool matches_strings = true;
  while (!arguments.at_end()) {
    const std::string option = arguments.take_choice({"MATCH", "TYPE", "COUNT"});
    if (option == "MATCH") pattern = arguments.take_string();
    if (option == "TYPE") matches_strings = arguments.take_option() == "STRING";
    if (option == "COUNT") count = arguments.take_integer();
    if (count < 1) formats::throw_invalid_option();
  }
  ReplyWriter& reply = session.reply;
  const std::size_t offset = reply.get_bytes().size();
  if (matches_strings) {
    cursor = write_matching_keys(session, cursor, pattern, count);
  } else {
    cursor = 0;
    reply.begin_array(0);
  }
  const std::size_t end_of_keys = reply.get_bytes().size();
  reply.begin_array(2);
  reply.write_bulk(std::to_string(cursor));
  reply.move_suffix(end_of_keys, offset);
}

// Scans a few keys from a random cursor, wrapping around if needed, and picks one at random.
void run_randomkey(Session& session, Command) {
  constexpr std::size_t kSampleSize = 8;
  Random random(generate_random_id());
  ScanPage page{.keys{}, .cursor = random.next() % store::kScanCursorEnd};
  for (int wrap_count = 0; wrap_count < 2; wrap_count += page.cursor == 0 ? 1 : 0) {
    page = session.get_store().scan(page.cursor, "*", kSampleSize);
    if (!page.keys.empty())
      return session.reply.write_bulk(page.keys[random.next() % page.keys.size()]);
  }
  session.reply.write_null();
}

void run_dbsize(Session& session, Command) {
  session.reply.write_integer(session.get_store().count_keys().keys);
}

void run_flush(Session& session, Command command) {
  formats::check_flush_mode(command);
  session.get_store().clear();
  ++session.context.change_count;
  session.reply.write_ok();
}

}  // namespace

constexpr CommandGroup kKeyspaceCommands = {
    {"exists", -2, run_exists, kReadsMetadata, kAllKeys},
    {"touch", -2, run_touch, reads, kAllKeys},
    {"type", 2, run_type, kReadsMetadata, kOneKey},
    {"ttl", 2, run_ttl<TimeUnit{1000, false}>, kReadsMetadata, kOneKey},
    {"pttl", 2, run_ttl<TimeUnit{1, false}>, kReadsMetadata, kOneKey},
    {"expiretime", 2, run_ttl<TimeUnit{1000, true}>, kReadsMetadata, kOneKey},
    {"pexpiretime", 2, run_ttl<TimeUnit{1, true}>, kReadsMetadata, kOneKey},
    {"dump", 2, run_dump, reads, kOneKey},
    {"object", -2, nullptr, has_subcommands},
    {"object|freq", 3, run_object_freq, kReadsMetadata, kAfterSubcommand},
    {"object|idletime", 3, run_object_idletime, kReadsMetadata, kAfterSubcommand},
    {"object|encoding", 3, run_object_encoding, kReadsMetadata, kAfterSubcommand},
    {"object|refcount", 3, run_object_refcount, kReadsMetadata, kAfterSubcommand},
    {"memory", -2, nullptr, has_subcommands},
    {"memory|usage", -3, run_memory_usage, kReadsMetadata, kAfterSubcommand},
    {"keys", 2, run_keys, reads | scans_keyspace},
    {"scan", -2, run_scan, reads | scans_keyspace},
    {"randomkey", 1, run_randomkey, reads | scans_keyspace},
    {"dbsize", 1, run_dbsize, reads | scans_keyspace},
    {"flushdb", -1, run_flush, writes | only_deletes},
    {"flushall", -1, run_flush, writes | only_deletes},
};

}  // namespace ttlstore::server
