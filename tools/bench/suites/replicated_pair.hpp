// Code shared by the `replica` and `remote` suites.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

#include <ttlstore/store.hpp>

#include "harness/trials.hpp"
#include "workloads/record_generator.hpp"

namespace ttlstore::bench {

inline constexpr std::uint32_t default_replicated_keys = 1'000'000;
inline constexpr std::chrono::minutes replica_timeout{2};

inline constexpr const char* resync_time_metric = "Seconds";
inline constexpr const char* resync_traffic_metric = "Sent, MB";

// An open, filled source store, and a `ttlstore replicate` process that copies it.
class ReplicatedPair {
 public:
  ReplicatedPair(std::uint32_t keys, const std::filesystem::path& directory,
                 std::uint64_t run_full_resync);

  // Overwrites `count` keys in round-robin order, with a new value in each round.
  void write(std::uint32_t count);

  // Moves the source into a ttlstore-server, which runs until this thread exits. Replication then
  // uses TCP.
  void start_server();

  // Measures `ttlstore replicate --once` from spawn to exit, including its sync.
  Metrics run_full_resync();

  // Returns once the replica has caught up. Throws unless it logged `expected_event`.
  pid_t start_following(std::string_view expected_event);
  void stop_following();

  void verify();

  [[nodiscard]] std::filesystem::path get_target() const { return directory_ / "target"; }
  [[nodiscard]] std::uint64_t get_sequence() const { return written_; }

 private:
  void start(std::vector<std::string> arguments);
  void wait_for_exit() const;
  [[nodiscard]] std::string read_output() const;
  [[nodiscard]] bool has_logged(std::string_view text) const;

  std::filesystem::path directory_;
  std::string source_name_;  // Its path, or its server's address.
  RecordGenerator records_;
  std::uint32_t keys_;
  Store source_;
  std::uint64_t written_ = 0;
  pid_t process_ = 0;
};

// A full resync between two Redis servers over TCP, with the same keys and metrics as
// ReplicatedPair::run_full_resync().
[[nodiscard]] Trial make_redis_resync_trial(std::uint32_t keys);

}  // namespace ttlstore::bench
