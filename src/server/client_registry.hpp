#pragma once

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <format>
#include <map>
#include <memory>
#include <ranges>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "server/session.hpp"

namespace ttlstore::server {

// The statistics that CONFIG RESETSTAT resets.
struct Counters {
  std::uint64_t connections = 0;
  std::uint64_t rejected_connections = 0;
  std::uint64_t evicted_clients = 0;
  std::uint64_t commands = 0;
  std::uint64_t errors = 0;
  std::uint64_t input_bytes = 0;
  std::uint64_t output_bytes = 0;
  Stats stats_at_reset{};
};

// Owns the connected clients, and enforces the limits on their number and total memory.
class ClientRegistry {
 public:
  ClientRegistry(const Settings& settings, EventLoop& loop, Counters& counters)
      : settings_(settings), loop_(loop), counters_(counters) {}
  ~ClientRegistry() {
    for (const auto& session : get_sessions()) session->disconnect();
  }

  [[nodiscard]] std::uint64_t allocate_id() { return ++last_id_; }
  [[nodiscard]] std::size_t size() const { return sessions_.size(); }
  [[nodiscard]] std::uint64_t get_memory_usage() const { return memory_usage_; }

  // Returns a copy, oldest first, so the caller may disconnect sessions while it iterates.
  [[nodiscard]] std::vector<std::shared_ptr<Session>> get_sessions() const {
    return std::views::values(sessions_) | std::ranges::to<std::vector>();
  }

  // Returns false if `max_clients` is reached. First disconnects the oldest unauthenticated client
  // if needed, so that such clients cannot lock out the others.
  [[nodiscard]] bool try_add(std::shared_ptr<Session> session) {
    const std::uint64_t max_clients = settings_.max_clients;
    const std::uint64_t max_unauthenticated = std::max<std::uint64_t>(max_clients / 4, 64);
    if (!unauthenticated_ids_.empty() &&
        (size() >= max_clients || unauthenticated_ids_.size() >= max_unauthenticated)) {
      ++counters_.rejected_connections;
      std::shared_ptr(sessions_.at(*unauthenticated_ids_.begin()))->disconnect();
    }
    if (size() >= max_clients) {
      ++counters_.rejected_connections;
      return false;
    }
    ++counters_.connections;
    set_authenticated(*session, session->is_authenticated);
    sessions_.emplace(session->id, std::move(session));
    request_timeout_check();
    return true;
  }

  void remove(Session& session) {
    assert(session.memory_usage <= memory_usage_);
    memory_usage_ -= std::exchange(session.memory_usage, 0);
    unauthenticated_ids_.erase(session.id);
    sessions_.erase(session.id);
  }

  void set_authenticated(Session& session, bool is_authenticated) {
    session.is_authenticated = is_authenticated;
    if (is_authenticated) {
      session.has_ever_authenticated = true;
      unauthenticated_ids_.erase(session.id);
    } else {
      unauthenticated_ids_.insert(session.id);
    }
  }

  // Does nothing if client `id` has disconnected.
  void wake(std::uint64_t id) {
    if (const auto found = sessions_.find(id); found != sessions_.end()) found->second->wake();
  }

  // Records `bytes`, then evicts the largest client until the total is within `max_client_memory`.
  void update_memory_usage(Session& session, std::size_t bytes) {
    memory_usage_ += bytes - std::exchange(session.memory_usage, bytes);
    while (memory_usage_ > settings_.max_client_memory) {
      const auto get_usage = [](const auto& entry) { return entry.second->memory_usage; };
      const std::shared_ptr largest = std::ranges::max_element(sessions_, {}, get_usage)->second;
      evict(*largest, "--max-client-memory is exceeded, and this client uses the most memory");
    }
  }

  // Disconnects `session` and logs `reason`.
  void evict(Session& session, const std::string& reason) {
    ++counters_.evicted_clients;
    settings_.log(std::format("disconnected {}: {}", session.socket->peer_address, reason));
    session.disconnect();
  }

  // Schedules a check of all timeouts in one second. An idle server sets no timer.
  void request_timeout_check() {
    if (std::exchange(is_timeout_check_scheduled_, true)) return;
    loop_.post_after(std::chrono::seconds(1), [this] {
      is_timeout_check_scheduled_ = false;
      for (const auto& session : get_sessions()) {
        if (session->check_timeouts()) request_timeout_check();
      }
    });
  }

  // Closes each connection after its pending replies are sent.
  void close_all() {
    for (const auto& session : get_sessions()) {
      session->close_after_reply = true;
      session->is_streaming() ? session->disconnect() : session->wake();
    }
  }

 private:
  const Settings& settings_;
  EventLoop& loop_;
  Counters& counters_;
  std::map<std::uint64_t, std::shared_ptr<Session>> sessions_;
  std::set<std::uint64_t> unauthenticated_ids_;
  std::uint64_t last_id_ = 0;
  std::uint64_t memory_usage_ = 0;
  bool is_timeout_check_scheduled_ = false;
};

}  // namespace ttlstore::server
