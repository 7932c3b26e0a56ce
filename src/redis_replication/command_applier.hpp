#pragma once

#include <algorithm>
#include <cassert>
#include <format>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/text.hpp"
#include "codec/json_text.hpp"
#include "commands/command_groups.hpp"
#include "commands/keyspace_accessor.hpp"
#include "commands/non_string_commands.hpp"
#include "commands/redis_commands.hpp"
#include "commands/slot_commands.hpp"
#include "redis_replication/replication_offset.hpp"
#include "redis_replication/skipped_key_set.hpp"
#include "transaction/transaction.hpp"

namespace ttlstore::redis_replication {

// A command's result depends on data that the replica does not have.
struct FullResyncRequired : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Applies replication stream commands to one batch of the replica, with expiry disabled.
//
// The replica has only the strings of one database. That suffices because Redis propagates only
// effective commands: their conditions were true, so a missing operand is a non-string key.
class CommandApplier final : formats::Keyspace, formats::NonStringKeyObserver, Commands {
 public:
  // Updates `offset.selected_database` and `skipped_keys`.
  CommandApplier(store::Engine& engine, store::Transaction& batch, ReplicationOffset& offset,
                 SkippedKeySet& skipped_keys, TimePoint now)
      : Commands(&engine, &batch),
        batch_(batch),
        offset_(offset),
        skipped_keys_(skipped_keys),
        now_(now) {}

  // May throw FullResyncRequired, after which the batch must be discarded.
  void apply(formats::Command command) {
    const std::string name = to_upper(command.front());
    try {
      if (run_cross_database(name, command)) return;
      // A script that is replicated verbatim may select any database.
      if (is_replicated(offset_.selected_database) || name.starts_with("EVAL"))
        run_in_replicated_database(name, command);
    } catch (const formats::CommandFailure&) {
      throw FullResyncRequired(name + " succeeded on the primary but failed on the replica");
    } catch (const formats::SyntaxError& error) {
      throw make_unsupported_error(name, error.what());
    }
  }

  // Erases the keys in `slots`, including expired ones, among a few thousand from scan `cursor`.
  // Returns the next cursor, or 0 after the last key. Must be the only change in the batch.
  [[nodiscard]] std::uint64_t erase_slots(const formats::SlotSet& slots, std::uint64_t cursor) {
    assert(dirty_values_.empty());
    constexpr std::size_t kKeysPerScan = 4096;
    const store::Partition& partition = engine_->partitions[cursor >> 32];
    const HashRange range =
        make_range_from(static_cast<Hash>(cursor), kKeysPerScan, partition.get_stats().keys);
    std::vector<std::string> keys;
    partition.snapshot_range(range).for_each_key([&](const cold::Record& record) {
      if (slots[formats::get_hash_slot(record.key)]) keys.emplace_back(record.key);
    });
    for (const std::string& key : keys) erase_key(key);
    return (cursor + range.last - range.first + 1) % store::kScanCursorEnd;
  }

  // Whether the batch has reached the size at which it should be committed.
  [[nodiscard]] bool is_full() const {
    return batch_.get_changed_bytes() >= kFullBatchBytes ||
           (dirty_values_.size() > 1 && dirty_bytes_ >= kMaxDirtyBytes);
  }

  // Call before committing the batch.
  void flush_dirty_values() {
    for (const auto& [key, value] : std::exchange(dirty_values_, {})) set(key, value, keep);
  }

 private:
  using Command = formats::Command;

  static constexpr std::uint64_t kFullBatchBytes = 256_KiB;
  static constexpr std::uint64_t kMaxDirtyBytes = 8_MiB;

  struct NotAString : std::exception {};

  static bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
    return std::ranges::contains(names, name);
  }

  static FullResyncRequired make_unsupported_error(std::string_view name,
                                                   const std::string& reason) {
    return FullResyncRequired(std::format("unsupported command {} from the primary: {}",
                                          formats::quote_name(name), reason));
  }

  // The modules bundled with Redis and Valkey write only keys of their own types. The search module
  // also deletes documents, which are never strings.
  static bool is_bundled_module_command(std::string_view name) {
    return name.contains('.') &&
           is_one_of(name.substr(0, name.find('.')),
                     {"JSON", "BF", "CF", "CMS", "TOPK", "TDIGEST", "TS", "FT", "_FT"});
  }

  // Returns the destination database of a MOVE or COPY `command`, if it specifies one.
  static std::optional<std::uint64_t> find_target_database(std::string_view name, Command command) {
    formats::CommandArguments arguments(command);
    arguments.take_string();
    if (name == "MOVE") return arguments.take_database();
    arguments.take_string();
    std::optional<std::uint64_t> database;
    while (!arguments.at_end()) {
      if (arguments.take_option() == "DB") database = arguments.take_database();
    }
    return database;
  }

  Commands& get_store() override { return *this; }
  [[nodiscard]] TimePoint get_time() const override { return now_; }

  std::string resolve_key(std::string_view name, formats::KeyRequirement,
                          std::optional<std::uint64_t>) override {
    std::string key(name);
    if (dirty_values_.empty()) return key;
    if (const auto dirty = dirty_values_.extract(key)) set(key, dirty.mapped(), keep);
    return key;
  }

  void update_string(std::string_view name,
                     const std::function<void(std::string&)>& change) override {
    auto dirty = dirty_values_.find(std::string(name));
    if (dirty == dirty_values_.end()) {
      require_not_skipped(SkippedKeyType::hyperloglog, name);
      dirty = dirty_values_.emplace(name, get(name).value_or("")).first;
      dirty_bytes_ += dirty->second.size();
    }
    const std::size_t size_before = dirty->second.size();
    change(dirty->second);
    dirty_bytes_ += dirty->second.size() - size_before;
  }

  std::string make_placeholder(formats::RedisType) override { throw NotAString(); }

  void add_members(std::string_view, formats::RedisType, Presence) override {}
  void remove_members(std::string_view) override {}
  void overwrite(std::string_view name, formats::RedisType) override { erase_key(name); }

  // Returns false for a command that it does not handle.
  [[nodiscard]] bool run_cross_database(std::string_view name, Command command) {
    formats::CommandArguments arguments(command);
    const bool is_selected = is_replicated(offset_.selected_database);
    if (name == "SELECT") {
      offset_.selected_database = static_cast<std::uint16_t>(arguments.take_database());
    } else if (name == "FLUSHALL" || (name == "FLUSHDB" && is_selected)) {
      dirty_values_.clear();
      batch_.clear();
    } else if (name == "CLUSTER" || name == "TRIMSLOTS" || name == "SFLUSH") {
      // SYNCSLOTS only reports the state of a migration, whose keys move by other commands.
      if (name != "CLUSTER" || arguments.take_option() != "SYNCSLOTS") {
        throw make_unsupported_error(name, "it may delete the keys of a slot");
      }
    } else if (name == "SWAPDB") {
      const bool is_first_replicated = is_replicated(arguments.take_database());
      if (is_first_replicated != is_replicated(arguments.take_database())) {
        throw FullResyncRequired("SWAPDB with another database");
      }
    } else if (name == "MOVE" || name == "COPY") {
      const auto database = find_target_database(name, command).value_or(offset_.selected_database);
      if (is_replicated(database) == is_selected) return false;
      if (!is_selected) throw FullResyncRequired(std::format("{} from another database", name));
      if (name == "MOVE") erase_key(arguments.take_string());
    } else {
      return false;
    }
    return true;
  }

  // Returns false for a command that it does not handle.
  [[nodiscard]] bool run_on_skipped_key(std::string_view name, Command command) {
    formats::CommandArguments arguments(command);
    if (is_one_of(name, {"PFADD", "PFMERGE", "PFCOUNT"})) {
      const std::string_view key = arguments.take_string();
      if (has_key(key) && ttl(key).state == Ttl::State::expires)
        skipped_keys_.add(SkippedKeyType::expiring, key);
      skipped_keys_.add(SkippedKeyType::hyperloglog, key);
      erase_key(key);
      return true;
    }
    const bool sets_deadline = is_one_of(name, {"PEXPIREAT", "EXPIREAT", "PEXPIRE", "EXPIRE"});
    const bool copies_key = is_one_of(name, {"RENAME", "RENAMENX", "COPY"});
    if (!sets_deadline && !copies_key && name != "PERSIST") return false;
    const std::string_view key = arguments.take_string();
    if (has_key(key)) return false;
    if (sets_deadline) skipped_keys_.add(SkippedKeyType::expiring, key);
    if (copies_key) {
      const std::string_view target = arguments.take_string();
      erase_key(target);
      for (const SkippedKeyType type : {SkippedKeyType::expiring, SkippedKeyType::hyperloglog}) {
        if (skipped_keys_.may_contain(type, key)) skipped_keys_.add(type, target);
      }
    }
    return true;
  }

  void run_in_replicated_database(std::string_view name, Command command) {
    if (name == "SET" || name == "MSETEX") return run_unconditional_set(name, command);
    if (name.starts_with("RESTORE")) return run_restore(name, command);
    if (name == "DEL" || name == "UNLINK") {
      for (const std::string_view key : command.subspan(1)) erase_key(key);
      return;
    }
    if (run_on_skipped_key(name, command)) return;
    for (std::size_t source = 3; name == "BITOP" && source < command.size(); ++source) {
      require_not_skipped(SkippedKeyType::hyperloglog, command[source]);
    }
    if (const auto handler = formats::find_string_command(name)) return handler(*this, command);
    if (formats::run_non_string_command(*this, name, command) || is_bundled_module_command(name))
      return;
    throw make_unsupported_error(name, "it may modify a string");
  }

  // Strips the conditions, which on the primary may have matched a non-string key.
  void run_unconditional_set(std::string_view name, Command command) {
    formats::CommandArguments arguments(command);
    const std::uint64_t count = name == "SET" ? 1 : arguments.take_integer();
    const Command pairs = arguments.take_strings(2 * count);
    std::vector<std::string_view> stripped(command.data(), pairs.data() + pairs.size());
    while (!arguments.at_end()) {
      const std::string_view argument = arguments.take_string();
      const std::string option = to_upper(argument);
      if (is_one_of(option, {"IFEQ", "IFNE", "IFDEQ", "IFDNE"})) {
        arguments.take_string();
      } else if (option != "NX" && option != "XX") {
        stripped.push_back(argument);
      }
      for (std::size_t key = 0; option == "KEEPTTL" && key < pairs.size(); key += 2) {
        require_not_skipped(SkippedKeyType::expiring, pairs[key]);
      }
    }
    formats::find_string_command(name)(*this, stripped);
  }

  void run_restore(std::string_view name, Command command) {
    const auto handler = formats::find_string_command(name);
    if (handler == nullptr) throw make_unsupported_error(name, "it may modify a string");
    try {
      handler(*this, command);
    } catch (const NotAString&) {
      erase_key(command[1]);
      if (command[2] != "0") skipped_keys_.add(SkippedKeyType::expiring, command[1]);
    }
  }

  [[nodiscard]] bool is_replicated(std::uint64_t database) const {
    return database == offset_.database;
  }

  // The name of a non-string key may exceed max_key_size.
  [[nodiscard]] bool has_key(std::string_view name) {
    return name.size() <= max_key_size && contains(Keyspace::resolve_key(name));
  }

  void erase_key(std::string_view name) {
    if (name.size() <= max_key_size) erase(Keyspace::resolve_key(name));
  }

  void require_not_skipped(SkippedKeyType type, std::string_view name) {
    if (skipped_keys_.get_types() == 0 || has_key(name) || !skipped_keys_.may_contain(type, name))
      return;
    throw FullResyncRequired(type == SkippedKeyType::hyperloglog
                                 ? "a command may have used the bytes of a HyperLogLog"
                                 : "a string may have kept the deadline of a non-string key");
  }

  store::Transaction& batch_;
  ReplicationOffset& offset_;
  SkippedKeySet& skipped_keys_;
  const TimePoint now_;

  // Write-back cache, so that consecutive SETBITs log their bitmap once.
  std::unordered_map<std::string, std::string> dirty_values_;
  std::uint64_t dirty_bytes_ = 0;
};

}  // namespace ttlstore::redis_replication
