#pragma once

#include <cassert>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include <ttlstore/snapshot.hpp>
#include <ttlstore/store.hpp>

#include "base/coding.hpp"
#include "base/hash.hpp"
#include "codec/rdb_reader.hpp"
#include "commands/non_string_commands.hpp"
#include "commands/redis_commands.hpp"
#include "commands/slot_commands.hpp"
#include "platform/entropy.hpp"

namespace ttlstore::formats {

// Holds all Redis databases in one scratch store, so that memory use is independent of their count.
//
// A stored key starts with its database id, so FLUSHDB and SWAPDB only remap ids. A non-string key
// holds a placeholder with its type, and shares the rename, expire and overwrite code of strings.
// Members are not tracked, so after a removal the key may be empty, which Redis treats as absent. A
// command that requires its absence then proves it, since Redis logs only effective commands.
class ScratchDatabases final : public Keyspace, public NonStringKeyObserver {
 public:
  // Keys that start with a zero byte and a digit are free for other users of `scratch`.
  ScratchDatabases(Store& scratch, TimePoint now) : scratch_(scratch), now_(now) {
    while (placeholder_prefix_.size() < 16) append_fixed(placeholder_prefix_, generate_random_id());
  }

  [[nodiscard]] Commands& get_store() override { return scratch_; }
  [[nodiscard]] TimePoint get_time() const override { return now_; }
  using Keyspace::resolve_key;

  [[nodiscard]] std::string resolve_key(std::string_view name, KeyRequirement requirement,
                                        std::optional<std::uint64_t> database) override {
    std::string key = encode_key(name, database.value_or(selected_));
    if (const auto dirty = dirty_values_.find(key); dirty != dirty_values_.end()) {
      scratch_.set(key, dirty->second, keep);  // First, so that Errc::full does not lose the value.
      assert(dirty_bytes_ >= key.size() + dirty->second.size());
      dirty_bytes_ -= key.size() + dirty->second.size();
      dirty_values_.erase(dirty);
    }
    if (requirement == KeyRequirement::any_type) return key;
    if (const std::optional<Placeholder> placeholder = find_placeholder(key)) {
      if (placeholder->presence == Presence::may_be_empty) {
        scratch_.erase(key);
      } else if (requirement == KeyRequirement::string) {
        throw CommandFailure("the key holds the wrong kind of value");
      }
    }
    return key;
  }

  void update_string(std::string_view name,
                     const std::function<void(std::string&)>& change) override {
    if (const auto dirty = dirty_values_.find(encode_key(name, selected_));
        dirty != dirty_values_.end()) {
      const std::size_t size_before = dirty->second.size();
      change(dirty->second);
      dirty_bytes_ += dirty->second.size() - size_before;
      if (dirty_bytes_ > kMaxDirtyBytes && dirty_values_.size() > 1) flush_dirty_values();
      return;
    }
    std::string key = resolve_key(name, KeyRequirement::string);
    std::string value = scratch_.get(key).value_or("");
    change(value);
    if (value.size() < kMinBufferedValueBytes) {
      scratch_.set(key, value, keep);
      return;
    }
    if (dirty_bytes_ + key.size() + value.size() > kMaxDirtyBytes) flush_dirty_values();
    dirty_bytes_ += key.size() + value.size();
    dirty_values_.emplace(std::move(key), std::move(value));
  }

  [[nodiscard]] std::string make_placeholder(RedisType type) override {
    return make_placeholder(type, Presence::non_empty);
  }

  void select_database(std::uint64_t database) { selected_ = database; }
  [[nodiscard]] std::uint64_t get_selected_database() const { return selected_; }

  void swap_databases(std::uint64_t first, std::uint64_t second) {
    const std::uint64_t first_id = get_database_id(first);
    ids_[first] = get_database_id(second);
    ids_[second] = first_id;
  }

  void flush_selected() { ids_.erase(selected_); }
  void flush_all() { ids_.clear(); }

  // In every database.
  void erase_slots(const SlotSet& slots) {
    for_each([&](const RdbKey& key) {
      if (slots[get_hash_slot(key.entry.key)])
        scratch_.erase(encode_key(key.entry.key, key.database));
    });
  }

  void add_key(const RdbKey& key) {
    const Entry& entry = key.entry;
    const std::string placeholder = key.type == RedisType::string ? "" : make_placeholder(key.type);
    scratch_.set(resolve_key(entry.key, KeyRequirement::any_type, key.database),
                 key.type == RedisType::string ? entry.value : placeholder,
                 entry.deadline ? Expiry(*entry.deadline) : never);
  }

  void add_members(std::string_view name, RedisType type, Presence presence) override {
    const std::string key = resolve_key(name);
    const std::optional<Placeholder> before = find_placeholder(key);
    if (!before) {
      scratch_.set(key, make_placeholder(type, presence), never, {.when = When::absent});
    } else if (before->type == type) {
      if (before->presence != presence) scratch_.set(key, make_placeholder(type, presence), keep);
    } else if (before->presence == Presence::may_be_empty) {
      scratch_.set(key, make_placeholder(type, presence));
    }
  }

  void remove_members(std::string_view name) override {
    const std::string key = resolve_key(name);
    const std::optional<Placeholder> before = find_placeholder(key);
    if (before && before->presence == Presence::non_empty) {
      scratch_.set(key, make_placeholder(before->type, Presence::may_be_empty), keep);
    }
  }

  void overwrite(std::string_view name, RedisType type) override {
    scratch_.set(resolve_key(name), make_placeholder(type, Presence::may_be_empty));
  }

  // Calls `visitor` for every key of every database.
  void for_each(const std::function<void(const RdbKey&)>& visitor) {
    flush_dirty_values();
    std::unordered_map<std::uint64_t, std::uint64_t> databases_by_id;
    for (const auto& [database, id] : ids_) databases_by_id.emplace(id, database);

    Snapshot::take(scratch_).for_each([&](const Entry& stored) {
      ByteReader key_reader(stored.key);
      const auto database = databases_by_id.find(key_reader.read_varint());
      if (database == databases_by_id.end()) return;
      const std::string_view tag = key_reader.read_bytes(1);
      std::string_view name(tag.data() + 1, stored.key.data() + stored.key.size());
      if (tag.front() == kHashedName) {
        lookup_buffer_ = scratch_.get(std::string(kLongNames).append(name)).value();
        name = lookup_buffer_;
      }
      const std::optional<Placeholder> placeholder = decode_placeholder(stored.value);
      visitor({database->second,
               placeholder ? placeholder->type : RedisType::string,
               {name, placeholder ? std::string_view() : stored.value, stored.deadline}});
    });
  }

 private:
  static constexpr std::size_t kMinBufferedValueBytes = 1_KiB;
  static constexpr std::size_t kMaxDirtyBytes = 8_MiB;

  // A stored key is the database id, one of these tags, then the name. A name that is too long is
  // replaced by its hash, and stored as the value of the key kLongNames + hash.
  static constexpr char kInlineName = 'w';
  static constexpr char kHashedName = 'h';
  static constexpr std::size_t kMaxInlineNameBytes = max_key_size - kMaxVarintBytes - 1;
  static constexpr std::string_view kLongNames{"\0name", 5};

  struct Placeholder {
    RedisType type;
    Presence presence;
  };

  [[nodiscard]] std::uint64_t get_database_id(std::uint64_t database) {
    const auto [entry, is_new] = ids_.try_emplace(database, next_id_);
    if (is_new) ++next_id_;
    return entry->second;
  }

  [[nodiscard]] std::string encode_key(std::string_view name, std::uint64_t database) {
    std::string key;
    append_varint(key, get_database_id(database));
    if (name.size() <= kMaxInlineNameBytes)
      return std::move(key.append(1, kInlineName).append(name));

    std::string hash;
    for (const std::uint64_t seed : {1, 2}) append_fixed(hash, compute_checksum(name, seed));
    scratch_.set(std::string(kLongNames) + hash, name, never, {.when = When::absent});
    return key + kHashedName + hash;
  }

  [[nodiscard]] std::string make_placeholder(RedisType type, Presence presence) {
    has_placeholders_ = true;
    return placeholder_prefix_ + static_cast<char>(type) + static_cast<char>(presence);
  }

  [[nodiscard]] std::optional<Placeholder> decode_placeholder(std::string_view value) const {
    if (!value.starts_with(placeholder_prefix_)) return std::nullopt;
    return Placeholder{static_cast<RedisType>(value[placeholder_prefix_.size()]),
                       static_cast<Presence>(value.back())};
  }

  [[nodiscard]] std::optional<Placeholder> find_placeholder(const std::string& key) {
    if (!has_placeholders_ || !scratch_.get_into(key, lookup_buffer_)) return std::nullopt;
    return decode_placeholder(lookup_buffer_);
  }

  void flush_dirty_values() {
    for (const auto& [key, value] : dirty_values_) scratch_.set(key, value, keep);
    dirty_values_.clear();
    dirty_bytes_ = 0;
  }

  Store& scratch_;
  TimePoint now_;
  std::uint64_t selected_ = 0;
  std::map<std::uint64_t, std::uint64_t> ids_;  // By database.
  std::uint64_t next_id_ = 1;
  std::string placeholder_prefix_;  // Random, so that no string in the input starts with it.
  bool has_placeholders_ = false;
  std::string lookup_buffer_;

  // Write-back cache of long strings, so that SETBIT and APPEND do not copy the entire value.
  std::unordered_map<std::string, std::string> dirty_values_;
  std::size_t dirty_bytes_ = 0;
};

}  // namespace ttlstore::formats
