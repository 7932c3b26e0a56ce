// Checks and conversions of what callers pass in. They all run before anything changes.
#pragma once

#include <string>
#include <string_view>

#include <ttlstore/commands.hpp>
#include <ttlstore/error.hpp>
#include <ttlstore/options.hpp>

#include "write/operation_context.hpp"

namespace ttlstore::store {

[[noreturn]] inline void throw_too_large(const char* what, std::size_t size, const char* limit) {
  throw Error(Errc::too_large, std::string("the ") + what + " has " + std::to_string(size) +
                                   " bytes, and the limit is " + limit);
}

inline void check_key(std::string_view key) {
  if (key.size() > max_key_size) throw_too_large("key", key.size(), "65536 (64 KiB)");
}

inline void check_value(std::string_view value) {
  if (value.size() > max_value_size) throw_too_large("value", value.size(), "536870912 (512 MiB)");
}

inline void check_expire_options(const ExpireOptions& options) {
  if ((options.nx && (options.xx || options.gt || options.lt)) || (options.gt && options.lt)) {
    throw Error(Errc::invalid_argument, "NX combines with no other condition, nor GT with LT");
  }
}

// The absolute deadline that `expiry` means for a key whose deadline is `current`.
inline UnixMillis resolve_deadline(Expiry expiry, UnixMillis current, OperationContext& context) {
  if (expiry.kind() == Expiry::Kind::never) return kNever;
  if (expiry.kind() == Expiry::Kind::keep) return current;
  if (expiry.milliseconds() == 0) return 0;  // Past by any clock.
  const UnixMillis origin = expiry.kind() == Expiry::Kind::after ? context.get_time() : 0;
  if (!expiry.milliseconds() || origin + *expiry.milliseconds() > INT64_MAX) {
    throw Error(Errc::overflow,
                "the TTL or deadline overflows 64-bit Unix milliseconds; for none, pass `never`");
  }
  return origin + *expiry.milliseconds();
}

}  // namespace ttlstore::store
