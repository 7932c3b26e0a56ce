#include "cli/replication_job.hpp"
#include "platform/signals.hpp"
#include "redis_replication/redis_replication.hpp"

namespace ttlstore::tools::cli {

ExitStatus replicate_from_redis(const net::ConnectionOptions& source,
                                const std::filesystem::path& target, const ReplicationJob& job) {
  require_reachable(source, target, job);
  const auto log_notice = [](const std::string& text) { log_message(text); };
  return run_replica(
      target, job,
      [&](Replica& replica, const FollowOptions& options, const CancellationEvent& stop) {
        redis_replication::replicate_from_redis(
            replica, {source, stop, options, make_connection_error_handler(job), log_notice,
                      job.counts_for_wait});
      });
}

ExitStatus replicate_to_redis(const std::filesystem::path& source,
                              const net::ConnectionOptions& target, const ReplicationJob& job) {
  const Options& store_options = job.options;
  if (store_options.max_disk || store_options.max_keys || store_options.eviction ||
      store_options.log_retention || store_options.purge_after) {
    throw UsageError(
        "--max-disk, --max-keys, --eviction, --log-retention and --purge-after do not apply to a "
        "Redis TARGET");
  }
  require_source(source);
  const std::filesystem::path ledger =
      job.ledger.empty() ? redis_replication::get_default_ledger_path(source, target.address)
                         : job.ledger;
  require_reachable(target, ledger, job);
  CancellationEvent stop;
  const StopOnSignal stopper([&] { stop.cancel(); });
  return run_with_logging(job, [&](const FollowOptions& options) {
    return redis_replication::replicate_to_redis(
        source, ledger, store_options.max_memory,
        {target, stop, options, make_connection_error_handler(job)});
  });
}

}  // namespace ttlstore::tools::cli
