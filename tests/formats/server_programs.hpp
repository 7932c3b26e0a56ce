#pragma once

#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

namespace ttlstore::test {

// Returns the server executables in the colon-separated TTLSTORE_REDIS_SERVERS.
inline std::vector<std::string> get_server_programs() {
  const char* chosen = std::getenv("TTLSTORE_REDIS_SERVERS");
  std::istringstream list(chosen != nullptr ? chosen : "redis-server");
  std::vector<std::string> programs;
  for (std::string program; std::getline(list, program, ':');) programs.push_back(program);
  return programs;
}

}  // namespace ttlstore::test
