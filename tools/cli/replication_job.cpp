#include "cli/replication_job.hpp"

#include <optional>

#include <ttlstore/error.hpp>
#include <ttlstore/feed.hpp>

#include "common/progress_bar.hpp"
#include "net/resp_client.hpp"
#include "platform/signals.hpp"

namespace ttlstore::tools::cli {
namespace {

// Logs replication events and progress to standard error.
class EventLogger {
 public:
  void log_event(const FollowEvent& event) {
    bar_.reset();
    log_message(format_event(event));
    is_caught_up_ = event.kind == FollowEvent::Kind::caught_up;
    if (event.kind == FollowEvent::Kind::seeding) {
      bar_.emplace("seeding");
    } else if (!is_caught_up_) {
      bar_.emplace("catching up", ProgressBar::Unit::changes);
    }
  }

  void show_progress(std::uint64_t done, std::uint64_t total) {
    if (bar_) bar_->update(done, total);
  }

  [[nodiscard]] bool is_caught_up() const { return is_caught_up_; }

 private:
  std::optional<ProgressBar> bar_;
  bool is_caught_up_ = false;
};

}  // namespace

ExitStatus run_with_logging(const ReplicationJob& job,
                            const std::function<std::uint64_t(const FollowOptions&)>& replicate) {
  std::optional<EventLogger> logger(std::in_place);
  std::uint64_t sequence = 0;
  run_with_reseed_hint([&] {
    sequence = replicate({job.once, job.reseed, std::bind_front(&EventLogger::log_event, &*logger),
                          std::bind_front(&EventLogger::show_progress, &*logger)});
  });
  const bool is_caught_up = logger->is_caught_up();
  logger.reset();  // Clears the progress bar.
  if (!job.once) {
    log_message("stopped " + format_position(sequence));
  } else if (!is_caught_up) {
    throw std::runtime_error("stopped " + format_position(sequence) + ", before catching up");
  }
  return ExitStatus::success;
}

ExitStatus run_replica(const std::filesystem::path& target, const ReplicationJob& job,
                       const FollowFunction& follow) {
  Replica replica = Replica::open(target, job.options);
  CancellationEvent stop;
  const StopOnSignal stopper([&] {
    replica.stop();
    stop.cancel();
  });
  return run_with_logging(job, [&](const FollowOptions& options) {
    follow(replica, options, stop);
    const std::uint64_t sequence = replica.position().sequence;
    replica.store().close();  // A destructor could not report a failed sync.
    return sequence;
  });
}

std::function<void(const net::ConnectionError&)> make_connection_error_handler(
    const ReplicationJob& job) {
  return [once = job.once](const net::ConnectionError& error) {
    if (once) throw error;
    log_retry(error);
  };
}

void require_source(const std::filesystem::path& source) {
  try {
    std::ignore = Feed::open(source);
  } catch (const Error& error) {
    // The target may not need the corrupt part of the log.
    if (error.code() != Errc::damaged) throw;
  }
}

void require_reachable(const net::ConnectionOptions& server, const std::filesystem::path& directory,
                       const ReplicationJob& job) {
  if (job.once && !std::filesystem::exists(directory))
    std::ignore = net::RespClient(server, CancellationEvent());
}

}  // namespace ttlstore::tools::cli
