#pragma once

#include <functional>

#include <ttlstore/replica.hpp>

#include "net/connection_options.hpp"
#include "platform/directory_watcher.hpp"

namespace ttlstore::remote_replication {

// Like Replica::follow(), with a ttlstore-server as the source. Runs until `stop` is cancelled, and
// reconnects after each failure unless `on_connection_error` throws. `options.reseed` applies only
// until the first resume or full resync, so a source that restarts with another store is rejected.
void follow_server(Replica& replica, const net::ConnectionOptions& source,
                   const FollowOptions& options, const CancellationEvent& stop,
                   const std::function<void(const net::ConnectionError&)>& on_connection_error);

}  // namespace ttlstore::remote_replication
