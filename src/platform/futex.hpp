// Waiting on a word of memory that processes share.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

namespace ttlstore {

using FutexWord = std::atomic<std::uint32_t>;

// Blocks while `word` equals `expected`. May return early. Returns false after `timeout`.
bool wait_on_futex(const FutexWord& word, std::uint32_t expected,
                   std::optional<std::chrono::milliseconds> timeout = std::nullopt);

// Wakes up to `count` waiters, the oldest first.
void wake_futex(const FutexWord& word, int count = INT32_MAX);

}  // namespace ttlstore
