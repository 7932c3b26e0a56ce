#pragma once

#include <cstdint>

#include "cold/record.hpp"
#include "log/record.hpp"

namespace ttlstore::store {

// The live values that are in blob files.
struct BlobStats {
  std::uint64_t count = 0;
  std::uint64_t value_bytes = 0;
  std::uint64_t stored_bytes = 0;    // Of their records.
  std::uint64_t expiring_bytes = 0;  // The part of stored_bytes that has a deadline.

  bool operator==(const BlobStats&) const = default;
  void serialize(auto& io) { io(count, value_bytes, stored_bytes, expiring_bytes); }

  BlobStats& operator+=(const BlobStats& other) {
    count += other.count;
    value_bytes += other.value_bytes;
    stored_bytes += other.stored_bytes;
    expiring_bytes += other.expiring_bytes;
    return *this;
  }
};

// Exact key and byte counts over both tiers, computed from log records without reading any table.
struct KeyspaceStats {
  std::uint64_t keys = 0;
  std::uint64_t expires = 0;
  std::uint64_t data_bytes = 0;  // Of keys, values and attributes. A blob counts as its reference.
  std::uint64_t expiring_bytes = 0;  // The part of data_bytes that has a deadline.
  std::uint64_t expired_keys = 0;
  std::uint64_t evicted_keys = 0;
  BlobStats blobs{};  // These two are serialized separately, because format 1 lacks them.
  std::uint64_t removal_count = 0;  // Of the changes that have left bytes for a purge.

  // Returns the size of all keys and values as the user sees them.
  [[nodiscard]] std::uint64_t get_user_bytes() const {
    return data_bytes - blobs.count * sizeof(blob::Reference) + blobs.value_bytes;
  }

  [[nodiscard]] std::uint64_t get_estimated_bytes() const {
    return cold::estimate_table_bytes(keys, data_bytes);
  }

  [[nodiscard]] std::uint64_t get_bytes_with_blobs() const {
    return get_estimated_bytes() + blobs.stored_bytes;
  }

  void serialize(auto& io) {
    io(keys, expires, data_bytes, expiring_bytes, expired_keys, evicted_keys);
  }

  void add_record(const cold::Record& record) {
    add_key(1, record.key.size() + record.attributes.get_stored_size(), record.value_size,
            record.get_blob(), record.deadline != kNever);
  }

  // With a `sign` of 1, adds the entry that `change` replaces. With -1, subtracts it.
  void add_previous_entry(std::uint64_t sign, const log::Record& change) {
    add_key(sign, change.key.size() + change.previous.attribute_bytes, change.previous.value_size,
            change.previous_blob, change.previous.had_deadline);
  }

  void apply_change(const log::Record& change) {
    if (change.op == Op::clear)
      *this = {.expired_keys = expired_keys,
               .evicted_keys = evicted_keys,
               .removal_count = removal_count};
    removal_count += change.replaces_bytes() ? 1 : 0;
    if (change.previous.exists) add_previous_entry(-1, change);
    if (change.op == Op::set || change.op == Op::expire || change.op == log::kRelocation) {
      add_key(1, change.key.size() + change.attributes.get_stored_size(),
              change.get_new_value_size(), change.blob, change.deadline != kNever);
    }
    if (change.op == Op::del && change.cause != Cause::user) {
      ++(change.cause == Cause::evicted ? evicted_keys : expired_keys);
    }
  }

  KeyspaceStats& operator+=(const KeyspaceStats& other) {
    keys += other.keys;
    expires += other.expires;
    data_bytes += other.data_bytes;
    expiring_bytes += other.expiring_bytes;
    expired_keys += other.expired_keys;
    evicted_keys += other.evicted_keys;
    blobs += other.blobs;
    return *this;
  }

 private:
  // `header_size` is that of the key and its attributes.
  void add_key(std::uint64_t sign, std::uint64_t header_size, std::uint64_t value_size,
               blob::ReferenceView blob, bool has_deadline) {
    const std::uint64_t bytes =
        sign * (header_size + (blob ? sizeof(blob::Reference) : value_size));
    keys += sign;
    data_bytes += bytes;
    expires += has_deadline ? sign : 0;
    expiring_bytes += has_deadline ? bytes : 0;
    if (!blob) return;
    const std::uint64_t stored_bytes = sign * (*blob).record_size;
    blobs += {sign, sign * (*blob).value_size, stored_bytes, has_deadline ? stored_bytes : 0};
  }
};

}  // namespace ttlstore::store
