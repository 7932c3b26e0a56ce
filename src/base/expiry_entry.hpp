#pragma once

#include "base/hash.hpp"
#include "base/time.hpp"

namespace ttlstore {

// A key with this `hash` may expire at `deadline`. The entry can be stale, so check the key.
struct ExpiryEntry {
  UnixMillis deadline;
  Hash hash;
};

}  // namespace ttlstore
