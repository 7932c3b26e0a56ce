// ttlstore: an embedded, durable cache with Redis's TTL and eviction semantics.
#pragma once

#include <ttlstore/check.hpp>
#include <ttlstore/error.hpp>
#include <ttlstore/expiry.hpp>
#include <ttlstore/feed.hpp>
#include <ttlstore/load.hpp>
#include <ttlstore/options.hpp>
#include <ttlstore/replica.hpp>
#include <ttlstore/snapshot.hpp>
#include <ttlstore/store.hpp>
