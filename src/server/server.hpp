#pragma once

#include <algorithm>
#include <format>
#include <string>
#include <vector>

#include <ttlstore/store.hpp>

#include "platform/process.hpp"
#include "server/server_context.hpp"

namespace ttlstore::server {

// Serves one store over RESP. All commands run on one thread, so each command and each transaction
// is isolated from other clients.
class Server {
 public:
  // Binds the listening sockets, so that an invalid address fails before the store is created.
  explicit Server(Settings settings) : settings_(std::move(settings)) {
    notifications_.set_event_classes(settings_.keyspace_events);
    // Lower `max_clients`, so that the store and the streams never run out of file descriptors.
    constexpr std::uint64_t kReservedCount = 256;
    const std::uint64_t limit = raise_open_file_limit();
    const std::uint64_t available = limit - std::min(kReservedCount, limit / 2);
    if (settings_.max_clients > available) {
      settings_.max_clients = available;
      settings_.log(
          std::format("the open file limit (ulimit -n) allows only {} clients", available));
    }
    addresses_ = loop_.listen(settings_);
  }

  // Returns the options to open the store with. The server must outlive that store.
  [[nodiscard]] Options get_store_options() {
    Options options = settings_.store;
    // ReplyGroupCommit replaces the store's Sync::always, and CommandSlowLog its slow log.
    if (options.sync == Sync::always && !settings_.is_replica) options.sync = Sync::everysec;
    options.slowlog_log_slower_than = std::chrono::microseconds(-1);
    options.on_removal = [this](Store&, const Change& removal) {
      notifications_.enqueue_removal(removal);
    };
    return options;
  }

  // Call at most once. Returns after stop(), SIGTERM or SIGINT, once pending replies are sent and
  // every stream is closed.
  void run(Store& store) {
    ServerContext context{settings_, loop_, notifications_, store};
    for (const std::string& address : addresses_) settings_.log("listening on " + address);
    loop_.run_until_stopped(std::bind_front(accept_client, std::ref(context)));
    context.clients.close_all();
    loop_.run_while([&] { return context.clients.size() > 0; }, kShutdownTimeout);
  }

  // Thread-safe.
  void stop() { loop_.stop(); }

 private:
  static constexpr std::chrono::seconds kShutdownTimeout{2};

  Settings settings_;
  EventLoop loop_;
  KeyspaceNotifier notifications_{loop_};
  std::vector<std::string> addresses_;
};

}  // namespace ttlstore::server
