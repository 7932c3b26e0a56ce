// The commands that change keys.
#include <atomic>
#include <format>
#include <optional>
#include <utility>

#include "base/attributes.hpp"
#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "cli/write_target.hpp"
#include "common/quantities.hpp"
#include "common/streams.hpp"
#include "common/timestamps.hpp"
#include "platform/terminal.hpp"

namespace ttlstore::tools::cli {
namespace {

// Input up to this size is read before the store is opened, so that a rejected value has no effect.
constexpr std::size_t kMaxBufferedInputSize = 8_MiB;
constexpr std::size_t kInputChunkSize = 64_KiB;

// The value of a `set`. Unless it `is_complete`, standard input has the bytes after `prefix`.
struct InputValue {
  std::string prefix{};
  bool is_complete = false;
  std::optional<std::uint64_t> size{};
};

InputValue read_input_prefix() {
  if (is_terminal(StandardStream::input))
    log_message("reading the value from standard input; end it with Ctrl-D");
  const std::uint64_t file_size = get_input_file_size();
  if (file_size > max_streamed_value_size) {
    throw UsageError("standard input is over the limit for a value, " +
                     format_size(max_streamed_value_size));
  }
  if (file_size > kMaxBufferedInputSize) return {.size = file_size};

  InputValue value;
  value.prefix.reserve(kMaxBufferedInputSize + kInputChunkSize);
  std::string chunk(kInputChunkSize, '\0');
  while (!value.is_complete && value.prefix.size() <= kMaxBufferedInputSize) {
    const std::size_t size = read_input(chunk);
    value.prefix.append(chunk, 0, size);
    value.is_complete = size < chunk.size();
  }
  if (value.is_complete) value.size = value.prefix.size();
  return value;
}

// Returns false if `options.when` is not met. If this process evicts the key to make space for the
// value, as `is_evicted` reports, the key's last state decides the condition and `keeps_ttl`.
bool stream_value(Store& store, const std::string& key, const InputValue& value,
                  const ExpiryArgument& expiry, bool keeps_ttl, SetOptions options,
                  const std::atomic<bool>& is_evicted) {
  std::optional<ItemInfo> last_info = store.get_info(key);
  if (options.when == (last_info ? When::absent : When::present)) return false;

  ValueWriter writer =
      store.open_writer(key, expiry.value_or(keeps_ttl ? keep : never), value.size);
  const auto write_piece = [&](std::string_view piece) {
    if (std::optional<ItemInfo> info = store.get_info(key)) last_info = std::move(info);
    writer.write(piece);
  };
  write_piece(value.prefix);
  std::string chunk(kInputChunkSize, '\0');
  while (const std::size_t size = read_input(chunk)) write_piece({chunk.data(), size});

  expiry.require_future_deadline();
  const TimePoint now = get_system_time();
  if (store.contains(key) || !is_evicted || !last_info ||
      last_info->deadline.value_or(TimePoint::max()) <= now)
    return writer.commit(options);

  if (options.when == When::present) options.when = When::always;
  if (!keeps_ttl) return writer.commit(options);
  if (Attributes::encode(options).empty()) {
    options.metadata = last_info->metadata;
    options.tags = last_info->tags;
    options.stale_for = last_info->stale_for;
  }
  return writer.commit(options, last_info->deadline ? Expiry(*last_info->deadline) : never);
}

// In "set DIR KEY --ttl 30 s", the "s" would be stored.
void throw_if_value_is_ttl_unit(const CommandLine& line, const std::string& value) {
  const Arguments arguments = line.get_arguments_after("--ttl");
  if (arguments.size() < 2 || arguments[1] != value) return;
  if (!is_bare_number(arguments[0]) || !is_duration_unit(value)) return;
  throw UsageError(
      std::format("'{0}' would be the value, but looks like the TTL's unit; write --ttl {1}{0}, or "
                  "put -- before it to store it",
                  value, arguments[0]));
}

// Runs `change`, which returns false if the key is absent or because of `failure_reason`.
ExitStatus change_key(const WriteTarget& target, const KeyArgument& key,
                      const std::string& failure_reason, const std::function<bool(Store&)>& change,
                      const WritePreconditions& preconditions = {}) {
  bool changed = false;
  bool is_present = false;
  target.write(
      [&](Store& store) {
        changed = change(store);
        is_present = changed || store.contains(key.get_bytes());
      },
      preconditions);
  if (changed) return ExitStatus::success;
  return is_present ? key.log_failed_condition(failure_reason) : key.log_absent();
}

}  // namespace

ExitStatus run_set(CommandLine& line) {
  WriteTarget target(line);
  KeyArgument key(line);
  ExpiryArgument expiry(line);
  std::optional<std::string> value;
  bool keeps_ttl = false;
  bool if_absent = false;
  bool if_present = false;
  line.add_optional("VALUE", "The value (default: standard input)",
                    [&](const std::string& text) { value = text; });
  line.add_flag("--keep-ttl", "Keep the key's current deadline", keeps_ttl);
  line.add_flag("--nx", "Only if the key is absent", if_absent);
  line.add_flag("--xx", "Only if the key is present", if_present);
  SetOptions options;
  std::string metadata;
  line.add_option("--metadata", "TEXT", "Bytes to store beside the value",
                  [&](const std::string& text) { metadata = text; });
  line.add_repeated_option("--tag", "TAG", "A tag for 'del --tag'; repeat it for several",
                           [&](const std::string& text) { options.tags.push_back(text); });
  line.add_option("--stale-for", "DURATION", "How long after its deadline --stale finds the key",
                  [&](const std::string& text) { options.stale_for = parse_duration(text); });
  line.make_exclusive({"--ttl", "--at", "--keep-ttl"});
  line.make_exclusive({"--nx", "--xx"});
  line.parse();

  if (value) throw_if_value_is_ttl_unit(line, *value);
  const InputValue input = value ? InputValue{*value, true, value->size()} : read_input_prefix();
  options.metadata = metadata;
  std::ignore = Attributes::encode(options);  // Throws before the store is created.
  if (if_absent) options.when = When::absent;
  if (if_present) options.when = When::present;

  std::atomic<bool> is_evicted = false;
  if (!input.is_complete) {
    target.set_removal_listener([&](Store&, const Change& change) {
      if (change.cause == Cause::evicted && change.key == key.get_bytes()) is_evicted = true;
    });
  }
  const auto set = [&](Store& store) {
    if (!input.is_complete) {
      return stream_value(store, key.get_bytes(), input, expiry, keeps_ttl, options, is_evicted);
    }
    return store
        .set(key.get_bytes(), input.prefix, expiry.value_or(keeps_ttl ? keep : never), options)
        .applied;
  };
  // A new store could never satisfy --xx.
  return change_key(target, key, "the key exists already", set,
                    {.may_create = !if_present,
                     .value_size = input.size.value_or(input.prefix.size()),
                     .is_value_size_exact = input.size.has_value(),
                     .expiry = &expiry});
}

ExitStatus run_del(CommandLine& line) {
  WriteTarget target(line);
  KeyArgument key(line, Presence::optional);
  std::optional<std::string> pattern;
  line.add_option("--match", "PATTERN", "Erase every key that matches a glob, such as 'user:*'",
                  [&](const std::string& text) { pattern = text; });
  std::optional<std::string> tag;
  line.add_option("--tag", "TAG", "Erase every key that has this tag",
                  [&](const std::string& text) { tag = text; });
  line.make_exclusive({"KEY", "--match", "--tag"});
  line.parse();
  if (!key.is_given() && !pattern && !tag) {
    throw UsageError("KEY, --match or --tag is required; see 'ttlstore del --help'");
  }

  std::uint64_t erased = 0;
  target.write([&](Store& store) {
    if (pattern || tag) {
      erased = pattern ? store.erase_matching(*pattern) : store.erase_by_tag(*tag);
    } else {
      const std::optional<ItemInfo> info = store.get_info(key.get_bytes(), Stale::include);
      erased = store.erase(key.get_bytes()) || (info && info->is_stale) ? 1 : 0;
    }
  });
  if (pattern || tag) log_message("erased " + format_keys(erased));
  return pattern || tag || erased > 0 ? ExitStatus::success : key.log_absent();
}

ExitStatus run_expire(CommandLine& line) {
  WriteTarget target(line);
  KeyArgument key(line);
  ExpiryArgument expiry(line);
  ExpireOptions options;
  expiry.add_operand(line);
  line.add_flag("--nx", "Only if the key has no deadline", options.nx);
  line.add_flag("--xx", "Only if the key has a deadline", options.xx);
  line.add_flag("--gt", "Only to a later deadline; no deadline counts as infinite", options.gt);
  line.add_flag("--lt", "Only to an earlier deadline", options.lt);
  line.make_exclusive({"TTL", "--ttl", "--at"});
  line.make_exclusive({"--nx", "--xx"});
  line.make_exclusive({"--nx", "--gt", "--lt"});
  line.parse();
  if (!expiry.is_given()) throw UsageError("TTL or --at is required; see 'ttlstore expire --help'");

  return change_key(
      target, key, "the condition is not met",
      [&](Store& store) { return store.expire(key.get_bytes(), expiry.value_or(keep), options); },
      {.expiry = &expiry});
}

ExitStatus run_persist(CommandLine& line) {
  WriteTarget target(line);
  KeyArgument key(line);
  line.parse();

  return change_key(target, key, "the key has no deadline",
                    [&](Store& store) { return store.persist(key.get_bytes()); });
}

}  // namespace ttlstore::tools::cli
