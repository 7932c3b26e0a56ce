// Log messages for replication events.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <string>

#include <ttlstore/replica.hpp>

namespace ttlstore::tools {

// "at sequence 1,234".
[[nodiscard]] std::string format_position(std::uint64_t sequence);

// Such as "caught up at sequence 1,234".
[[nodiscard]] std::string format_event(const FollowEvent& event);

// Logs a connection error that will be retried.
void log_retry(const std::exception& cause);

// Runs `follow`, and adds a hint about --reseed to an Errc::diverged error.
void run_with_reseed_hint(const std::function<void()>& follow);

}  // namespace ttlstore::tools
