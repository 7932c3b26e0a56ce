#include "platform/process.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>

namespace ttlstore {

std::int64_t get_process_id() { return ::getpid(); }

CpuTime get_process_cpu_time() {
  const auto to_duration = [](const timeval& time) {
    return std::chrono::seconds(time.tv_sec) + std::chrono::microseconds(time.tv_usec);
  };
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return {to_duration(usage.ru_utime), to_duration(usage.ru_stime)};
}

std::uint64_t raise_open_file_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  return ::setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

std::optional<std::vector<std::int64_t>> run_child_until_killed(
    std::size_t message_count, const std::function<void(const SendMessage&)>& body) {
  static constexpr auto check_system_call = [](auto result, const char* name) {
    if (result == -1) throw std::system_error(errno, std::generic_category(), name);
    return result;
  };
  std::array<int, 2> pipe{};
  check_system_call(::pipe(pipe.data()), "pipe");
  const auto [read_end, write_end] = pipe;
  const pid_t child = check_system_call(::fork(), "fork");
  if (child == 0) {
    ::close(read_end);  // If the parent dies, the next message raises SIGPIPE.
    body([descriptor = write_end](std::int64_t message) {
      // Atomic in a pipe.
      check_system_call(::write(descriptor, &message, sizeof message), "write");
    });
    std::_Exit(EXIT_FAILURE);
  }
  ::close(write_end);

  std::vector<std::int64_t> messages;
  std::int64_t message = 0;
  while (check_system_call(::read(read_end, &message, sizeof message), "read") != 0) {
    messages.push_back(message);
    if (messages.size() == message_count) check_system_call(::kill(child, SIGKILL), "kill");
  }
  ::close(read_end);

  int status = 0;
  check_system_call(::waitpid(child, &status, 0), "waitpid");
  const bool was_killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  if (!was_killed || messages.size() < message_count) return std::nullopt;
  return messages;
}

}  // namespace ttlstore
