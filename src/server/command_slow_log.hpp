#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <format>
#include <string>
#include <vector>

#include "platform/clock.hpp"
#include "server/session.hpp"

namespace ttlstore::server {

// Redis's SLOWLOG. Unlike the store's slow log, it records arguments and clients.
class CommandSlowLog {
 public:
  struct Entry {
    std::int64_t id;
    std::chrono::sys_seconds end_time;
    std::chrono::microseconds duration;
    std::vector<std::string> arguments;  // Truncated as in Redis.
    std::string peer_address;
    std::string client_name;
  };

  // Keeps a reference to `options`, so later changes take effect.
  explicit CommandSlowLog(const Options& options) : options_(options) {}

  [[nodiscard]] std::chrono::nanoseconds read_clock() const {
    const std::chrono::microseconds threshold = options_.slowlog_log_slower_than;
    return read_monotonic_clock(threshold.count() < 0 || threshold.count() >= 10'000);
  }

  void record_if_slow(std::chrono::nanoseconds elapsed, const Session& session, Command command) {
    const std::chrono::microseconds threshold = options_.slowlog_log_slower_than;
    // `elapsed` can be negative if the command changed which clock read_clock() uses.
    const auto duration = std::chrono::floor<std::chrono::microseconds>(
        std::max(elapsed, std::chrono::nanoseconds(0)));
    if (duration < threshold || threshold.count() < 0) return;
    entries.push_front({next_id_++, std::chrono::floor<std::chrono::seconds>(session.get_time()),
                        duration, truncate_arguments(command), session.socket->peer_address,
                        session.name.substr(0, kMaxLoggedBytes)});
    while (entries.size() > options_.slowlog_max_len) entries.pop_back();
  }

  std::deque<Entry> entries;  // Newest first.

 private:
  static constexpr std::size_t kMaxLoggedBytes = 128;

  static std::vector<std::string> truncate_arguments(Command command) {
    constexpr std::size_t kMaxLoggedArguments = 32;
    const std::size_t kept =
        command.size() > kMaxLoggedArguments ? kMaxLoggedArguments - 1 : command.size();
    std::vector<std::string> arguments;
    for (const std::string_view argument : command.first(kept)) {
      arguments.emplace_back(argument.substr(0, kMaxLoggedBytes));
      if (argument.size() <= kMaxLoggedBytes) continue;
      arguments.back() += std::format("... ({} more bytes)", argument.size() - kMaxLoggedBytes);
    }
    if (kept < command.size()) {
      arguments.push_back(std::format("... ({} more arguments)", command.size() - kept));
    }
    return arguments;
  }

  const Options& options_;
  std::int64_t next_id_ = 0;
};

}  // namespace ttlstore::server
