#include "cli/replication_job.hpp"

namespace ttlstore::tools::cli {

ExitStatus replicate_directory(const std::filesystem::path& source,
                               const std::filesystem::path& target, const ReplicationJob& job) {
  require_source(source);
  return run_replica(target, job,
                     [&](Replica& replica, const FollowOptions& options, const CancellationEvent&) {
                       replica.follow(source, options);
                     });
}

}  // namespace ttlstore::tools::cli
