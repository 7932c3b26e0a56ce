// Conversions between the C and C++ API types. Arguments from C are validated.
#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ttlstore/store.hpp>

#include "base/attributes.hpp"
#include "bindings/c/status.hpp"

// An owned store, or a borrowed one: a replica's store, a listener's store or a batch.
struct ttlstore_store {
  explicit ttlstore_store(ttlstore::Store&& opened)
      : owned(std::move(opened)), commands(&*owned), store(&*owned) {}
  explicit ttlstore_store(ttlstore::Store& borrowed) : commands(&borrowed), store(&borrowed) {}
  explicit ttlstore_store(ttlstore::Batch& borrowed) : commands(&borrowed) {}
  ttlstore_store(const ttlstore_store&) = delete;
  ttlstore_store& operator=(const ttlstore_store&) = delete;

  std::optional<ttlstore::Store> owned;
  ttlstore::Commands* commands;
  ttlstore::Store* store = nullptr;
};

namespace ttlstore::c {

template <class Target>
Target* require_non_null(Target* pointer, const char* name) {
  if (pointer == nullptr) throw_invalid_argument(name, "is NULL");
  return pointer;
}

// Sets an output parameter to NULL, its value if the call fails, and returns a reference to it.
template <class Handle>
Handle*& reset_output(Handle** handle, const char* name) {
  return *require_non_null(handle, name) = nullptr;
}

inline std::string_view to_view(const void* data, std::size_t size, const char* name) {
  return size == 0 ? ""
                   : std::string_view(static_cast<const char*>(require_non_null(data, name)), size);
}

// For an enum that starts at 0, and whose C constants have the same values.
template <class Enum>
Enum to_enum(Enum last, std::int32_t number, const char* name) {
  if (number < 0 || number > static_cast<std::int32_t>(last)) {
    throw_invalid_argument(name, "is not a valid constant");
  }
  return static_cast<Enum>(number);
}

// For flags that are the bits from 1 up to `last_flag`.
inline void check_flags(std::int32_t flags, std::int32_t last_flag, const char* name) {
  if (flags < 0 || flags >= 2 * last_flag) throw_invalid_argument(name, "has an unknown flag");
}

inline Expiry from_c(ttlstore_expiry expiry) {
  const std::chrono::milliseconds time(expiry.ms);
  if (expiry.kind == TTLSTORE_EXPIRY_AFTER) return time;
  if (expiry.kind == TTLSTORE_EXPIRY_AT) return TimePoint(time);
  if (expiry.kind != TTLSTORE_EXPIRY_NEVER && expiry.kind != TTLSTORE_EXPIRY_KEEP) {
    throw_invalid_argument("expiry.kind", "is invalid; see ttlstore_after_ms()");
  }
  // Catches `{.ms = 1000}` without a kind, which would never expire.
  if (expiry.ms != 0)
    throw_invalid_argument("expiry.ms", "must be 0 for this kind; see ttlstore_after_ms()");
  return expiry.kind == TTLSTORE_EXPIRY_KEEP ? keep : never;
}

inline std::int64_t to_c(std::optional<TimePoint> deadline) {
  return deadline ? deadline->time_since_epoch().count() : std::int64_t{TTLSTORE_NO_DEADLINE};
}

inline ttlstore_position to_c(const Position& position) {
  return {position.store_id, position.sequence, position.checksum};
}

// The result points into `fields` and `tags`.
ttlstore_attributes to_c_attributes(const auto& fields, std::vector<ttlstore_tag>& tags) {
  tags.clear();
  for (const std::string& tag : fields.tags) tags.push_back({tag.c_str(), tag.size()});
  return {fields.metadata.empty() ? "" : fields.metadata.data(), fields.metadata.size(),
          tags.data(), tags.size(), fields.stale_for.count()};
}

// Accepts NULL. The metadata of the result is not copied.
[[nodiscard]] SetOptions from_c(const ttlstore_attributes* attributes);

// Returns whether `output` now describes an item.
bool assign_info(ttlstore_info* output, std::optional<ItemInfo> info);

// The result points into both arguments.
inline ttlstore_change to_c(const Change& change, std::vector<ttlstore_tag>& tags) {
  return {.sequence = change.sequence,
          .op = static_cast<std::int32_t>(change.op),
          .cause = static_cast<std::int32_t>(change.cause),
          .key = change.key.empty() ? "" : change.key.data(),
          .key_size = change.key.size(),
          .value = change.value.empty() ? "" : change.value.data(),
          .value_size = change.value.size(),
          .deadline_ms = to_c(change.deadline),
          .batch_continues = change.batch_continues,
          .attributes = to_c_attributes(change, tags)};
}

// Fills a caller's struct, whose size differs if it was compiled against another release.
template <class Struct>
void copy_out(const Struct& source, Struct* destination, std::size_t destination_size) {
  std::memset(destination, 0, destination_size);
  std::memcpy(destination, &source, std::min(destination_size, sizeof source));
}

// Wraps a caller's ttlstore_value during one call. Its `memory` points to a std::string.
class OutputValue {
 public:
  // Sets `data` to NULL but keeps the buffer, because another argument may point into it.
  explicit OutputValue(ttlstore_value* value)
      : value_(*require_non_null(value, "the ttlstore_value")) {
    value_.data = nullptr;
    value_.size = 0;
    if (value_.memory == nullptr) value_.memory = new std::string;
  }

  [[nodiscard]] std::string& get_buffer() { return *static_cast<std::string*>(value_.memory); }

  // Both functions return whether `value_` now holds a value.
  bool publish_buffer() {
    value_.data = get_buffer().c_str();
    value_.size = get_buffer().size();
    return true;
  }

  bool assign(std::optional<std::string> result) {
    if (!result) return false;
    get_buffer() = std::move(*result);
    return publish_buffer();
  }

 private:
  ttlstore_value& value_;
};

// Accepts NULL, and the options struct of an earlier or a later release.
[[nodiscard]] Options convert_options(const ttlstore_options* input);

inline Commands& get_commands(ttlstore_store* handle) {
  return *require_non_null(handle, "store")->commands;
}

inline Store& get_store(ttlstore_store* handle) {
  if (require_non_null(handle, "store")->store == nullptr) {
    throw_invalid_argument("store", "is a batch, which supports only single-key commands");
  }
  return *handle->store;
}

}  // namespace ttlstore::c
