#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <ttlstore/snapshot.hpp>
#include <ttlstore/store.hpp>

#include "base/hash.hpp"
#include "base/random.hpp"
#include "base/serialization.hpp"
#include "base/time.hpp"
#include "engine/engine.hpp"
#include "platform/entropy.hpp"

namespace ttlstore::redis_replication {

// A SET, EXPIRE or DEL to send to Redis. It is idempotent, so it may be resent.
struct RedisWrite {
  Op op = Op::set;
  std::string_view key{};
  std::string_view value{};
  UnixMillis deadline = kNever;

  // Upper bounds on the key's deadline on the target, excluding and including this write. Set by
  // SentKeyIndex::prepare_writes().
  UnixMillis previous_max_deadline = kNever;
  UnixMillis max_deadline = kNever;
};

// The keys sent to one target, kept in a separate store (the `--ledger` directory). It is a
// write-ahead index: a key is durable here before it is sent, and until the target has deleted it.
class SentKeyIndex {
 public:
  struct State {
    std::uint64_t id = 0;                // Random.
    std::uint64_t address_checksum = 0;  // Of the target's address.
    std::uint64_t incarnation = 0;       // The target's, when the latest full resync began.
    std::uint64_t generation = 0;        // Incremented by each full resync and each CLEAR.
    bool is_resync_complete = false;
    Position acknowledged{};  // The target has every change up to this position.
    Position sent{};          // The target has no change after this position.

    void serialize(auto& io) {
      io(id, address_checksum, incarnation, generation, is_resync_complete);
      io(acknowledged.store_id, acknowledged.sequence, acknowledged.checksum);
      io(sent.store_id, sent.sequence, sent.checksum);
    }
  };

  struct SentKey {
    std::string_view key;
    std::uint64_t generation;  // The generation of the last SET.
    UnixMillis max_deadline;
  };

  // Locks `directory`. Throws Errc::invalid_argument if it contains any other store.
  SentKeyIndex(const std::filesystem::path& directory, std::uint64_t max_memory)
      : store_(store::open_engine(directory, {.max_memory = max_memory}, {.is_exclusive = true})) {
    if (const std::optional<std::string> saved = store_.get(kStateKey)) {
      ByteReader reader(*saved);
      state = read_fields<State>(reader);
      return;
    }
    if (store_.stats().sequence > 0) {
      throw Error(
          Errc::invalid_argument,
          directory.string() + " holds a store that is not a ledger; use an empty directory");
    }
    state.id = generate_random_id();
    store_.set_limits({.log_retention = 0});
    store_.batch([&](Batch& batch) {
      write_state(batch, state);
      batch.set(kOwnersKey, "");
    });
  }

  void record_sent(const Position& position) {
    if (position.sequence > state.sent.sequence) state.sent = position;
  }

  // Call before sending `writes`. Removes the DELs and EXPIREs of keys that were never sent, and
  // durably records the rest together with `state`.
  void prepare_writes(std::vector<RedisWrite>& writes) {
    store_.batch([&](Batch& batch) {
      for (RedisWrite write : std::exchange(writes, {})) {
        const std::optional<SentKey> old = find_sent_key(batch, write.key);
        if (!old && write.op != Op::set) continue;
        write.previous_max_deadline = old ? old->max_deadline : 0;
        write.max_deadline =
            std::max(write.previous_max_deadline, write.op == Op::del ? 0 : write.deadline);
        const SentKey sent{write.key, write.op == Op::set ? state.generation : old->generation,
                           write.max_deadline};
        if (!old || sent.generation != old->generation || sent.max_deadline != old->max_deadline) {
          write_sent_key(batch, sent);
        }
        writes.push_back(write);
      }
      write_state(batch, state);
    });
    store_.sync();
  }

  // Call after the target has acknowledged `writes`. Also records `state`. Does not sync.
  void commit_writes(std::span<const RedisWrite> writes) {
    store_.batch([&](Batch& batch) {
      for (const RedisWrite& write : writes) {
        if (write.op == Op::del) {
          batch.erase(encode_index_key(write.key));
        } else if (write.max_deadline != write.deadline) {
          write_sent_key(batch,
                         {write.key, find_sent_key(batch, write.key)->generation, write.deadline});
        }
      }
      write_state(batch, state);
    });
  }

  // Iterates over a snapshot, so `visitor` may modify the index.
  void for_each(const std::function<void(const SentKey&)>& visitor) {
    Snapshot::take(store_).for_each([&](const Entry& entry) {
      if (entry.key != kStateKey && entry.key != kOwnersKey) {
        visitor(decode_sent_key(entry.key, entry.value));
      }
    });
  }

  [[nodiscard]] bool has_keys() { return store_.size() > kMetadataKeyCount; }

  // The cluster's slot owners at the last time that all deadlines were known to be exact.
  [[nodiscard]] std::vector<std::uint16_t> get_slot_owners() {
    const std::string bytes = store_.get(kOwnersKey).value_or("");
    std::vector<std::uint16_t> owners(bytes.size() / sizeof(std::uint16_t));
    ByteReader numbers(bytes);
    for (std::uint16_t& owner : owners) owner = numbers.read_fixed<std::uint16_t>();
    return owners;
  }

  void set_slot_owners(std::span<const std::uint16_t> owners) {
    std::string bytes;
    for (const std::uint16_t owner : owners) append_fixed(bytes, owner);
    store_.set(kOwnersKey, bytes);
  }

  void close() { store_.close(); }

  State state;

 private:
  static constexpr std::string_view kStateKey = "ttlstore-ledger-1";
  static constexpr std::string_view kOwnersKey = "owners";
  static constexpr std::uint64_t kMetadataKeyCount = 2;

  // An index key is one of these tags, then the name. A name that is too long is replaced by its
  // hash, and appended to the value.
  static constexpr char kInlineKey = '=';
  static constexpr char kHashedKey = '#';

  static std::string encode_index_key(std::string_view name) {
    if (name.size() < max_key_size) return std::string(1, kInlineKey).append(name);
    std::string key(1, kHashedKey);
    for (const std::uint64_t seed : {1, 2}) append_fixed(key, compute_checksum(name, seed));
    return key;
  }

  static SentKey decode_sent_key(std::string_view key, std::string_view value) {
    ByteReader reader(value);
    const auto generation = reader.read_fixed<std::uint64_t>();
    const auto max_deadline = reader.read_fixed<UnixMillis>();
    return {key.starts_with(kHashedKey) ? reader.get_remaining() : key.substr(1), generation,
            max_deadline};
  }

  static void write_sent_key(Commands& index, const SentKey& sent) {
    const std::string key = encode_index_key(sent.key);
    std::string value;
    append_fixed(value, sent.generation);
    append_fixed(value, sent.max_deadline);
    index.set(key, key.starts_with(kHashedKey) ? value.append(sent.key) : value);
  }

  static std::optional<SentKey> find_sent_key(Commands& index, std::string_view name) {
    const std::optional<std::string> value = index.get(encode_index_key(name));
    if (!value) return std::nullopt;
    SentKey sent = decode_sent_key({&kInlineKey, 1}, *value);
    sent.key = name;
    return sent;
  }

  static void write_state(Commands& index, const State& state) {
    std::string bytes;
    append_fields(bytes, state);
    index.set(kStateKey, bytes);
  }

  Store store_;
};

}  // namespace ttlstore::redis_replication
