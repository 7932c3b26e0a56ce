#pragma once

#include <chrono>
#include <thread>

#include "harness/launch.hpp"

namespace ttlstore::bench {

struct ServerProcess {
  pid_t process = 0;
  std::string port;
};

// Returns once a ttlstore-server is listening on a free port of loopback.
inline ServerProcess start_ttlstore_server(const std::filesystem::path& store,
                                           std::uint64_t max_memory,
                                           const std::filesystem::path& log) {
  constexpr std::string_view port_prefix = "listening on 127.0.0.1:";
  const pid_t process = spawn_program(
      {TTLSTORE_SERVER_PROGRAM, store, "--port", "0", "--max-memory", std::to_string(max_memory)},
      log);
  while (::waitpid(process, nullptr, WNOHANG) == 0) {
    const std::string output = read_log(log);
    const std::size_t offset = output.find(port_prefix);
    if (offset != std::string::npos && output.ends_with('\n')) {
      return {process, std::to_string(std::stoi(output.substr(offset + port_prefix.size())))};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  throw std::runtime_error("ttlstore-server failed: " + read_log(log));
}

}  // namespace ttlstore::bench
