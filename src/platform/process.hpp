// The calling process and its children. Only the programs link these functions.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace ttlstore {

struct CpuTime {
  std::chrono::duration<double> user;
  std::chrono::duration<double> system;
};

[[nodiscard]] std::int64_t get_process_id();
[[nodiscard]] CpuTime get_process_cpu_time();

// Tries to raise the soft limit on open files to the hard limit. Returns the resulting soft limit.
[[nodiscard]] std::uint64_t raise_open_file_limit();

// Sends a message from the child process to its parent.
using SendMessage = std::function<void(std::int64_t)>;

// Runs `body`, which must not throw, in a child process, and kills the child after receiving
// `message_count` messages. Returns all messages that it sent, or std::nullopt if it exited first.
[[nodiscard]] std::optional<std::vector<std::int64_t>> run_child_until_killed(
    std::size_t message_count, const std::function<void(const SendMessage&)>& body);

}  // namespace ttlstore
