#pragma once

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "harness/posix.hpp"
#include "harness/units.hpp"

namespace ttlstore::bench {

// Starts a program from PATH, with stdout and stderr redirected to `log`. It is killed when the
// calling thread exits. Its exit status is 127 if exec fails.
inline pid_t spawn_program(std::vector<std::string> command, const std::filesystem::path& log) {
  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& argument : command) argv.push_back(argument.data());
  argv.push_back(nullptr);
  const CheckedDescriptor output(
      ::open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600),
      "create " + log.string());
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("make a pipe");
  const CheckedDescriptor started(ends[0], "make a pipe");
  const pid_t child = ::fork();
  if (child != 0) {
    ::close(ends[1]);
    if (child < 0) throw_errno("fork");
    // The pipe closes on exec. Before that, the child's memory usage would be the parent's.
    char byte = 0;
    while (::read(started.get(), &byte, 1) < 0 && errno == EINTR) continue;
    return child;
  }
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::dup2(output.get(), STDOUT_FILENO);
  ::dup2(output.get(), STDERR_FILENO);
  ::execvp(argv.front(), argv.data());
  ::_exit(127);
}

// Returns the output of a spawned program so far.
inline std::string read_log(const std::filesystem::path& log) {
  std::ostringstream text;
  text << std::ifstream(log).rdbuf();
  return text.str();
}

// Returns the time from spawn to exit. Throws unless the exit status is 0.
inline Seconds time_program(const std::vector<std::string>& command,
                            const std::filesystem::path& log) {
  const Stopwatch watch;
  int status = 0;
  if (::waitpid(spawn_program(command, log), &status, 0) < 0)
    throw_errno("wait for " + command.front());
  if (status != 0) throw std::runtime_error(command.front() + " failed: " + read_log(log));
  return watch.get_elapsed();
}

}  // namespace ttlstore::bench
