#pragma once

#include <cstdint>
#include <format>
#include <functional>
#include <optional>
#include <utility>

#include <ttlstore/store.hpp>

#include "base/text.hpp"
#include "codec/json_text.hpp"
#include "codec/unicode.hpp"
#include "commands/command_groups.hpp"
#include "commands/non_string_commands.hpp"
#include "formats/command_queue.hpp"
#include "formats/dump_markers.hpp"
#include "formats/format.hpp"
#include "formats/scratch_databases.hpp"
#include "formats/time_units.hpp"

namespace ttlstore::formats {

// The result of replaying one AOF file.
struct AofFileSummary {
  bool is_empty = true;                   // No RDB, and no command that took effect.
  std::optional<TimePoint> created_at{};  // From the RDB preamble.

  // The offset of a truncated final command or transaction, which was not applied.
  std::optional<std::uint64_t> truncated_at{};

  bool has_rdb = false;
  bool has_unterminated_line = false;
  DumpMarkers markers{};
};

// Computes the state that results from a sequence of Redis commands. Keys do not expire during the
// replay, since a later command may extend a deadline or read the value.
class AofReplayer {
 public:
  // `scratch` must be empty, with its clock fixed at 0. `now` is the origin of relative times.
  // `literal_times` disables the check for TTLs in the wrong unit.
  //
  // Limits the scratch store to twice `max_disk`. When it is full, its keys spill to `sink`, after
  // which replay_file() throws Errc::full for a command that depends on earlier keys. In `sink`, a
  // later key overrides an earlier one, and a deleted key has the deadline kDeletedKeyDeadline.
  AofReplayer(Store scratch, TimePoint now, bool literal_times = false,
              std::uint64_t max_disk = unlimited, std::function<void(const RdbKey&)> sink = {})
      : scratch_(std::move(scratch)),
        databases_(scratch_, now),
        queue_(scratch_),
        literal_times_(literal_times) {
    if (max_disk > unlimited / 2) return;
    // Keys are longer in the scratch store. The factor covers any state that fits in the target.
    max_disk_ = 2 * max_disk;
    scratch_.set_limits({.max_disk = max_disk_});
    sink_ = std::move(sink);
  }
  AofReplayer(const AofReplayer&) = delete;
  AofReplayer& operator=(const AofReplayer&) = delete;

  static constexpr TimePoint kDeletedKeyDeadline = TimePoint::min();

  // Replays an optional RDB preamble, then commands. Throws Errc::bad_input for corruption, and for
  // an unsupported command that may modify a string.
  AofFileSummary replay_file(BufferedReader& input) {
    AofFileSummary summary;
    const std::string_view head = input.peek(kFormatProbeBytes);
    if (has_rdb_magic(head)) {
      const auto add_key = [this](const RdbKey& key) {
        write_or_spill([&] { databases_.add_key(key); });
      };
      summary.created_at = read_rdb(input, add_key).created_at;
      skip_eof_mark(input);
      summary.is_empty = false;
      summary.has_rdb = true;
    } else if (head.starts_with(kByteOrderMark)) {
      input.skip(kByteOrderMark.size());
    }
    databases_.select_database(0);
    read_commands(input, summary);
    return summary;
  }

  // Returns the number of skipped commands that Redis would also reject.
  [[nodiscard]] std::uint64_t get_failed_count() const { return failed_count_; }

  // Visits the keys that have not spilled to the sink. replay_file() must not be called afterwards.
  void for_each(const std::function<void(const RdbKey&)>& visitor) {
    // Flushing the dirty values must not fail on the quota.
    if (sink_) scratch_.set_limits({.max_disk = unlimited});
    databases_.for_each(visitor);
  }

 private:
  struct UnsupportedCommand : std::runtime_error {
    UnsupportedCommand(std::string_view name, const std::string& reason)
        : std::runtime_error(std::format("unsupported command {}: {}", quote_name(name), reason)) {}
  };

  // Whether the command sets strings without regard to any existing key.
  static bool is_unconditional_write(std::string_view name, Command command) {
    if (name != "SET") return name == "SETEX" || name == "PSETEX" || name == "MSET";
    return command.size() == 3 || (command.size() == 5 && parse_time_unit(to_upper(command[3])));
  }

  void read_commands(BufferedReader& input, AofFileSummary& summary) {
    CommandReader reader(input);
    std::uint64_t applied_through = input.get_position();
    try {
      while (const std::optional<Command> command = reader.read_command()) {
        dispatch_command(*command);
        summary.markers.count_command(*command);
        if (in_transaction_) continue;
        applied_through = input.get_position();
        summary.is_empty = false;
      }
    } catch (const UnexpectedEof&) {
      summary.truncated_at = applied_through;
    } catch (const UnsupportedCommand& error) {
      throw Error(Errc::bad_input, reader.format_location() + ": " + error.what());
    } catch (const Error& error) {
      if (error.code() != Errc::full) throw;
      throw Error(Errc::full,
                  std::format("{}: the keys need more than twice max_disk, and this "
                              "command depends on earlier ones; raise --max-disk, or run "
                              "SAVE and load the RDB instead",
                              reader.format_location()));
    }
    summary.has_unterminated_line = reader.has_unterminated_line();
    if (std::exchange(in_transaction_, false)) summary.truncated_at = applied_through;
  }

  void dispatch_command(Command command) {
    const std::string name = to_upper(command.front());
    if (name == "MULTI") {
      if (std::exchange(in_transaction_, true)) throw UnsupportedCommand(name, "nested MULTI");
      queue_.clear();
    } else if (name == "EXEC" || name == "DISCARD") {
      if (!std::exchange(in_transaction_, false)) {
        ++failed_count_;
      } else if (name == "EXEC") {
        has_spilled_queue_ = queue_.has_stored_blocks();
        queue_.drain([this](Command queued) { run_bounded(to_upper(queued.front()), queued); });
        has_spilled_queue_ = false;
      }
    } else if (in_transaction_) {
      queue_.push(command);
    } else {
      run_bounded(name, command);
    }
  }

  void run_bounded(const std::string& name, Command command) {
    if (!sink_) return run_command(name, command);
    const bool is_deletion = name == "DEL" || name == "UNLINK";
    if (!is_deletion && name != "SELECT" && !is_unconditional_write(name, command) &&
        !preserves_strings(name)) {
      if (has_spilled_) throw Error(Errc::full, "earlier keys have spilled from the scratch store");
      return run_command(name, command);
    }
    write_or_spill([&] { run_command(name, command); });
    if (!is_deletion || !has_spilled_) return;
    for (const std::string_view key : command.subspan(1)) {
      sink_(
          {databases_.get_selected_database(), RedisType::string, {key, {}, kDeletedKeyDeadline}});
    }
  }

  // `write` must be idempotent.
  void write_or_spill(const std::function<void()>& write) {
    try {
      return write();
    } catch (const Error& error) {
      if (error.code() != Errc::full || !sink_ || has_spilled_queue_) throw;
    }
    for_each(sink_);
    has_spilled_ = true;
    scratch_.clear();
    scratch_.set_limits({.max_disk = max_disk_});
    write();
  }

  void run_command(const std::string& name, Command command) {
    const auto problem = literal_times_ ? std::nullopt : diagnose_command_ttl(name, command);
    if (problem) throw UnsupportedCommand(name, *problem);
    try {
      if (const auto handler = find_string_command(name)) return handler(databases_, command);
      if (run_database_command(name, command)) return;
      if (run_non_string_command(databases_, name, command)) return;
    } catch (const CommandFailure&) {
      ++failed_count_;
      return;
    } catch (const SyntaxError& error) {
      throw UnsupportedCommand(name, error.what());
    }
    throw UnsupportedCommand(name, "it may modify a string; run SAVE and load the RDB instead");
  }

  bool run_database_command(std::string_view name, Command command) {
    CommandArguments arguments(command);
    if (name == "SELECT") {
      databases_.select_database(arguments.take_database());
    } else if (name == "SWAPDB") {
      const std::uint64_t first = arguments.take_database();
      databases_.swap_databases(first, arguments.take_database());
    } else if (name == "FLUSHDB" || name == "FLUSHALL") {
      check_flush_mode(command);
      name == "FLUSHDB" ? databases_.flush_selected() : databases_.flush_all();
      return true;
    } else if (const std::optional<SlotSet> slots = parse_slot_flush(command)) {
      databases_.erase_slots(*slots);
      return true;
    } else {
      // SYNCSLOTS only reports the state of a migration, whose keys move by other commands.
      return name == "CLUSTER" && arguments.take_option() == "SYNCSLOTS";
    }
    arguments.require_end();
    return true;
  }

  Store scratch_;
  ScratchDatabases databases_;
  CommandQueue queue_;
  bool literal_times_;
  bool in_transaction_ = false;
  std::uint64_t failed_count_ = 0;

  std::uint64_t max_disk_ = unlimited;
  std::function<void(const RdbKey&)> sink_;
  bool has_spilled_ = false;
  bool has_spilled_queue_ = false;  // The scratch store has queued commands, so it cannot spill.
};

}  // namespace ttlstore::formats
