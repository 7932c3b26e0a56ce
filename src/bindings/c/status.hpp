// Converts exceptions to statuses at the C API boundary, and callback statuses to exceptions.
#pragma once

#include <type_traits>

#include <ttlstore/ttlstore.h>

namespace ttlstore::c {

// Call only in a catch block. Records the message, and sets errno for a system error.
[[nodiscard, gnu::noinline]] ttlstore_status translate_exception() noexcept;

// Runs the body of a C function. `body` returns void, or false for TTLSTORE_UNMET.
template <class Body>
ttlstore_status run_catching(Body body) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return TTLSTORE_OK;
    } else {
      return body() ? TTLSTORE_OK : TTLSTORE_UNMET;
    }
  } catch (...) {
    return translate_exception();
  }
}

// Unless `status` is TTLSTORE_OK, unwinds to run_catching(), which returns `status`.
void check_callback_status(ttlstore_status status);

// Throws Errc::invalid_argument.
[[noreturn, gnu::noinline]] void throw_invalid_argument(const char* argument, const char* problem);

}  // namespace ttlstore::c
