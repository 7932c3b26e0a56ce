#include "common/follow_events.hpp"

#include <ttlstore/error.hpp>

#include "common/program.hpp"
#include "common/quantities.hpp"

namespace ttlstore::tools {

std::string format_position(std::uint64_t sequence) {
  return "at sequence " + format_count(sequence);
}

std::string format_event(const FollowEvent& event) {
  const std::string position = format_position(event.sequence);
  const std::string reason(event.reason);
  switch (event.kind) {
    using enum FollowEvent::Kind;
    case resuming: return "resuming from the log " + position;
    case seeding: return "seeding from a snapshot: " + reason;
    case seeded: return "seeded " + position;
    case caught_up: return "caught up " + position;
    case stalled: break;
  }
  return "stalled " + position + ": " + reason;
}

void log_retry(const std::exception& cause) {
  log_message(std::string(cause.what()) + "; trying again");
}

void run_with_reseed_hint(const std::function<void()>& follow) {
  try {
    follow();
  } catch (const Error& error) {
    if (error.code() != Errc::diverged) throw;
    throw UsageError(std::string(error.what()) + " (--reseed)");
  }
}

}  // namespace ttlstore::tools
