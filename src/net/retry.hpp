#pragma once

#include <algorithm>
#include <functional>
#include <random>

#include "net/connection_options.hpp"
#include "platform/directory_watcher.hpp"
#include "platform/entropy.hpp"

namespace ttlstore::net {

// Runs `attempt` until it returns or `stop` is cancelled. After a ConnectionError, calls
// `on_failure`, which may throw to abort, and sleeps. The maximum delay doubles from 0.1 s to 5 s,
// and is reset by an attempt that lasts over 5 s.
inline void retry_with_backoff(const CancellationEvent& stop, const std::function<void()>& attempt,
                               const std::function<void(const ConnectionError&)>& on_failure) {
  using std::chrono::milliseconds;
  constexpr milliseconds kInitialDelay{100};
  constexpr milliseconds kMaxDelay{5000};

  std::minstd_rand random(generate_random_id());
  for (milliseconds delay = kInitialDelay; !stop.is_cancelled();
       delay = std::min(2 * delay, kMaxDelay)) {
    const auto start = std::chrono::steady_clock::now();
    try {
      return attempt();
    } catch (const CancelledError&) {
      return;
    } catch (const ConnectionError& error) {
      on_failure(error);
    }
    if (std::chrono::steady_clock::now() - start > kMaxDelay) delay = kInitialDelay;
    // Add jitter, so that the clients of a restarted server do not all reconnect at once.
    stop.wait(
        milliseconds(std::uniform_int_distribution(delay.count() / 2, delay.count())(random)));
  }
}

}  // namespace ttlstore::net
