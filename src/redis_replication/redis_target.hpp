#pragma once

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "codec/slots.hpp"
#include "net/resp_client.hpp"
#include "redis_replication/replies.hpp"
#include "redis_replication/sent_key_index.hpp"

namespace ttlstore::redis_replication {

// The server or cluster that receives outbound replication. After a net::ConnectionError, call
// disconnect() and fetch_topology().
class RedisTarget {
 public:
  struct Topology {
    // Changes whenever writes may have been lost: by a restart, a failover or a flush.
    std::uint64_t incarnation = 0;

    // The owner index of each cluster slot. Comparable only within one incarnation.
    std::vector<std::uint16_t> slot_owners{};

    // The current and previous replication id of each server.
    std::vector<std::string> replication_ids{};
  };

  // `client_name` names the connections, and must be unique on the target.
  RedisTarget(const net::ConnectionOptions& options, const CancellationEvent& stop,
              std::string client_name)
      : stop_(stop),
        client_name_(std::move(client_name)),
        entry_node_(nodes_.try_emplace(options.address.get_name(), options).first->second) {}

  [[nodiscard]] Topology fetch_topology() {
    Topology topology{.incarnation = entry_node_.options.address.database};
    UnixMillis earliest = kNever;
    const auto add_server = [&](const net::Reply& info) {
      topology.incarnation = hash_incarnation(topology.incarnation, info);
      for (const char* name : {"master_replid", "master_replid2"}) {
        topology.replication_ids.emplace_back(get_info_field(info, name));
      }
      const auto microseconds = parse_int64(get_info_field(info, "server_time_usec"));
      earliest = std::min<UnixMillis>(earliest, microseconds.value_or(0) / 1000);
    };
    if (slot_owners_.empty()) {
      const net::Reply info = call_or_throw(entry_node_, {"INFO", "all"});
      if (get_info_field(info, "cluster_enabled") == "1") {
        slot_owners_.assign(formats::kSlotCount, &entry_node_);
      } else {
        add_server(info);
      }
    }
    if (!slot_owners_.empty()) {
      refresh_slot_owners();
      topology.slot_owners.resize(formats::kSlotCount);
      std::uint16_t owner_index = 0;
      for (auto& [name, node] : nodes_) {
        if (!std::ranges::contains(slot_owners_, &node)) continue;
        add_server(call_or_throw(node, {"INFO", "all"}));
        for (std::size_t slot = 0; slot < formats::kSlotCount; ++slot) {
          if (slot_owners_[slot] == &node) topology.slot_owners[slot] = owner_index;
        }
        ++owner_index;
      }
    }
    server_time_ = earliest;
    time_read_at_ = std::chrono::steady_clock::now();
    return topology;
  }

  // Whether `deadline` has passed on the clock of every server.
  [[nodiscard]] bool has_expired(UnixMillis deadline) const {
    const auto elapsed = std::chrono::steady_clock::now() - time_read_at_;
    return deadline < server_time_ + std::chrono::floor<std::chrono::milliseconds>(elapsed).count();
  }

  // `writes` must have distinct keys, so that redirections cannot reorder a key's changes. A
  // standalone server receives one transaction. Returns the keys that an EXPIRE may have missed.
  [[nodiscard]] std::vector<std::string_view> send(std::span<const RedisWrite> writes) {
    missing_.clear();
    std::vector<const RedisWrite*> needed;
    for (const RedisWrite& write : writes) {
      // If the key has expired on the target, a key with that name belongs to another client. Even
      // a SET with an expired deadline would only delete it.
      if (has_expired(write.max_deadline)) continue;
      if (write.op == Op::expire && has_expired(write.previous_max_deadline)) {
        missing_.push_back(write.key);
      } else {
        needed.push_back(&write);
      }
    }
    if (!needed.empty()) slot_owners_.empty() ? send_to_server(needed) : send_to_cluster(needed);
    return missing_;
  }

  void disconnect() {
    for (auto& [name, node] : nodes_) node.client.reset();
  }

 private:
  static constexpr int kMaxRedirections = 16;

  static void queue_write(net::RespClient& client, const RedisWrite& write) {
    const bool expires = write.deadline != kNever;
    // SET requires a positive deadline.
    const std::string deadline =
        expires ? std::to_string(std::max<UnixMillis>(write.deadline, 1)) : "";
    if (write.op == Op::del) {
      client.enqueue({"UNLINK", write.key});
    } else if (write.op == Op::expire) {
      expires ? client.enqueue({"PEXPIREAT", write.key, deadline})
              : client.enqueue({"PERSIST", write.key});
    } else if (expires) {
      client.enqueue({"SET", write.key, write.value, "PXAT", deadline});
    } else {
      client.enqueue({"SET", write.key, write.value});
    }
  }

  // Extends `hash` with the run id, the pre-promotion replication id, and the flush counts.
  static std::uint64_t hash_incarnation(std::uint64_t hash, const net::Reply& info) {
    for (const char* name :
         {"run_id", "master_replid2", "cmdstat_flushall", "cmdstat_flushdb", "cmdstat_swapdb"}) {
      const std::string_view value = get_info_field(info, name);
      hash = compute_checksum(value.substr(0, value.find(',')), hash);
    }
    return hash;
  }

  struct Node {
    explicit Node(net::ConnectionOptions node_options) : options(std::move(node_options)) {}

    net::ConnectionOptions options;
    std::optional<net::RespClient> client;
  };

  // A write and the cluster node to send it to.
  struct RoutedWrite {
    const RedisWrite* write;
    Node* node;
    bool needs_asking = false;  // The node is importing the slot, and does not own it yet.
  };

  // `host` is empty or "?" if the node does not know its own address.
  [[nodiscard]] Node& get_or_add_node(const Node& referrer, std::string_view host,
                                      std::int64_t port) {
    net::ConnectionOptions options = referrer.options;
    if (!host.empty() && host != "?") options.address.host = host;
    if (!options.address.host.empty()) options.address.socket_path.clear();
    options.address.port = static_cast<std::uint16_t>(port);
    return nodes_.try_emplace(options.address.get_name(), options).first->second;
  }

  [[nodiscard]] net::RespClient& get_connection(Node& node) {
    if (node.client) return *node.client;
    kill_stale_connections(node.client.emplace(node.options, stop_));
    if (const std::uint32_t database = node.options.address.database; database != 0) {
      call_or_throw(node, {"SELECT", std::to_string(database)});
    }
    return *node.client;
  }

  // Writes buffered in an old connection could otherwise arrive after newer ones. Errors are
  // ignored, since the ACL user may lack these commands.
  void kill_stale_connections(net::RespClient& client) const {
    const std::string clients = client.call({"CLIENT", "LIST", "TYPE", "normal"}).text;
    const std::string name_field = " name=" + client_name_ + " ";
    for (const auto range : std::views::split(clients, '\n')) {
      std::string_view line(range);
      if (!line.starts_with("id=") || !line.contains(name_field)) continue;
      client.call({"CLIENT", "KILL", "ID", take_token(line).substr(3)});
    }
    client.call({"CLIENT", "SETNAME", client_name_});
  }

  net::Reply call_or_throw(Node& node, net::RespClient::Arguments request) {
    net::Reply reply = get_connection(node).call(request);
    if (reply.is_error()) throw_error_reply(node.options.address, *request.begin(), reply.text);
    return reply;
  }

  // Queries the first node that responds, trying connected nodes first.
  void refresh_slot_owners() {
    auto candidates = nodes_ | std::views::transform([](auto& entry) { return &entry.second; }) |
                      std::ranges::to<std::vector>();
    std::ranges::stable_partition(candidates, [](Node* node) { return node->client.has_value(); });
    for (Node* node : candidates) {
      try {
        return fetch_slot_owners(*node);
      } catch (const net::ConnectionError&) {
        node->client.reset();
        if (node == candidates.back()) throw;
      }
    }
  }

  void fetch_slot_owners(Node& node) {
    const net::Reply ranges = call_or_throw(node, {"CLUSTER", "SLOTS"});
    if (ranges.elements.empty()) node.client->throw_error("is in a cluster that serves no slot");
    // An unassigned slot maps to an arbitrary node, which replies with an error.
    std::vector<Node*> owners(formats::kSlotCount);
    for (const net::Reply& range : ranges.elements) {
      const std::vector<net::Reply>& parts = range.elements;
      if (parts.size() < 3 || parts[2].elements.size() < 2 || parts[0].integer < 0 ||
          parts[0].integer > parts[1].integer ||
          std::cmp_greater_equal(parts[1].integer, formats::kSlotCount)) {
        node.client->throw_error("sent an invalid CLUSTER SLOTS reply");
      }
      Node& owner = get_or_add_node(node, parts[2].elements[0].text, parts[2].elements[1].integer);
      if (owners.front() == nullptr) std::ranges::fill(owners, &owner);
      std::fill(owners.begin() + parts[0].integer, owners.begin() + parts[1].integer + 1, &owner);
    }
    slot_owners_ = std::move(owners);
  }

  void send_to_server(std::span<const RedisWrite* const> writes) {
    net::RespClient& client = get_connection(entry_node_);
    // MULTI is not pipelined, since the writes must not run if it is rejected.
    call_or_throw(entry_node_, {"MULTI"});
    for (const RedisWrite* write : writes) queue_write(client, *write);
    client.enqueue({"EXEC"});
    for (const RedisWrite* write : writes) handle_reply(entry_node_, *write, client.read_reply());
    const net::Reply results = client.read_reply();
    // Such as "EXECABORT Transaction discarded because of: OOM".
    if (results.elements.size() != writes.size()) client.throw_error("discarded a transaction");
    for (const auto& [write, result] : std::views::zip(writes, results.elements)) {
      handle_reply(entry_node_, *write, result);
    }
  }

  void send_to_cluster(std::span<const RedisWrite* const> writes) {
    std::vector<RoutedWrite> pending;
    pending.reserve(writes.size());
    for (const RedisWrite* write : writes)
      pending.push_back({write, slot_owners_[formats::get_hash_slot(write->key)]});
    for (int redirections = 0; !pending.empty(); ++redirections) {
      if (redirections == kMaxRedirections)
        throw net::ConnectionError("too many cluster redirections");
      // A slot migration causes at most two redirections. After that, wait for the nodes to agree.
      if (redirections > 2) stop_.wait(std::chrono::milliseconds(10 * redirections));
      for (const RoutedWrite& routed : pending) {
        net::RespClient& client = get_connection(*routed.node);
        if (routed.needs_asking) client.enqueue({"ASKING"});
        queue_write(client, *routed.write);
      }
      for (auto& [name, node] : nodes_) {
        if (node.client) node.client->flush();
      }
      for (RoutedWrite routed : std::exchange(pending, {})) {
        net::RespClient& client = *routed.node->client;
        if (routed.needs_asking) handle_reply(*routed.node, *routed.write, client.read_reply());
        const net::Reply reply = client.read_reply();
        if (reply.is_error() && redirect(routed, reply.text)) {
          pending.push_back(routed);
        } else {
          handle_reply(*routed.node, *routed.write, reply);
        }
      }
    }
  }

  // Handles "MOVED SLOT HOST:PORT" and "ASK SLOT HOST:PORT". Returns false for any other `error`.
  [[nodiscard]] bool redirect(RoutedWrite& routed, std::string_view error) {
    const std::string_view code = take_token(error);
    take_token(error);
    const std::size_t colon = error.rfind(':');
    const auto port = parse_int64(error.substr(colon + 1));
    if ((code != "MOVED" && code != "ASK") || !port) return false;
    routed = {routed.write, &get_or_add_node(*routed.node, error.substr(0, colon), *port),
              code == "ASK"};
    if (!routed.needs_asking) slot_owners_[formats::get_hash_slot(routed.write->key)] = routed.node;
    return true;
  }

  void handle_reply(const Node& node, const RedisWrite& write, const net::Reply& reply) {
    if (reply.is_error()) throw_error_reply(node.options.address, "a write", reply.text);
    if (write.op == Op::expire && reply.kind == net::Reply::Kind::integer && reply.integer == 0) {
      missing_.push_back(write.key);
    }
  }

  const CancellationEvent& stop_;
  const std::string client_name_;
  std::map<std::string, Node> nodes_;  // By address. Never erased.
  Node& entry_node_;
  std::vector<Node*> slot_owners_;  // By slot. Empty for a standalone server.
  UnixMillis server_time_ = 0;      // A lower bound of all server clocks at `time_read_at_`.
  std::chrono::steady_clock::time_point time_read_at_ = std::chrono::steady_clock::now();
  std::vector<std::string_view> missing_;
};

}  // namespace ttlstore::redis_replication
