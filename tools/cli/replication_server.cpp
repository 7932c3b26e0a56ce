#include "cli/replication_job.hpp"
#include "remote_replication/follow.hpp"

namespace ttlstore::tools::cli {

ExitStatus replicate_server(const net::ConnectionOptions& source,
                            const std::filesystem::path& target, const ReplicationJob& job) {
  require_reachable(source, target, job);
  return run_replica(
      target, job,
      [&](Replica& replica, const FollowOptions& options, const CancellationEvent& stop) {
        remote_replication::follow_server(replica, source, options, stop,
                                          make_connection_error_handler(job));
      });
}

}  // namespace ttlstore::tools::cli
