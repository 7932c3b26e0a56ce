#include "support/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <system_error>
#include <utility>

namespace ttlstore::test {
namespace {

// Starts `command` with these files as its standard input, output and error.
pid_t spawn_process(ArgumentList command, const std::array<fs::path, 3>& streams) {
  std::vector<char*> argv;
  for (std::string& argument : command) argv.push_back(argument.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int descriptor = 0; descriptor < 3; ++descriptor) {
    const int flags = descriptor == STDIN_FILENO ? O_RDONLY : O_WRONLY | O_CREAT | O_NOCTTY;
    ::posix_spawn_file_actions_addopen(&actions, descriptor, streams[descriptor].c_str(), flags,
                                       0600);
  }
  // The test runner may have set some signals to be ignored.
  posix_spawnattr_t attributes;
  sigset_t signals;
  ::sigfillset(&signals);
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  pid_t child = 0;
  const int error =
      ::posix_spawn(&child, argv.front(), &actions, &attributes, argv.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), command.front());
  return child;
}

int wait_for_exit(pid_t child) {
  int status = 0;
  EXPECT_EQ(::waitpid(child, &status, 0), child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

// The controlling side of a pseudo-terminal that passes bytes on unchanged.
int open_raw_terminal() {
  const int terminal = ::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  termios mode{};
  if (terminal == -1 || ::unlockpt(terminal) != 0 || ::tcgetattr(terminal, &mode) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot open a terminal");
  }
  ::cfmakeraw(&mode);
  EXPECT_EQ(::tcsetattr(terminal, TCSANOW, &mode), 0);
  return terminal;
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const ProcessResult& result) {
  return stream << "status " << result.status << ", out " << ::testing::PrintToString(result.out)
                << ", err " << ::testing::PrintToString(result.err);
}

std::string get_program_path(const std::string& name) { return fs::path(TTLSTORE_PROGRAMS) / name; }

ProcessResult run_process(const ArgumentList& command, const std::string& input) {
  return BackgroundProcess(command, input).finish();
}

BackgroundProcess::BackgroundProcess(const ArgumentList& command, const std::string& input) {
  const fs::path& directory = stream_directory_.get_path();
  std::ofstream(directory / "in", std::ios::binary) << input;
  for (const char* name : {"out", "err"}) std::ofstream(directory / name).close();
  pid_ = spawn_process(command, {directory / "in", directory / "out", directory / "err"});
}

BackgroundProcess::~BackgroundProcess() {
  if (pid_ != 0) finish(SIGKILL);
}

ProcessResult BackgroundProcess::finish(int signal) {
  if (pid_ == 0) throw std::logic_error("finish() was already called");
  ::kill(pid_, signal);
  const int status = wait_for_exit(std::exchange(pid_, 0));
  return {status, read_stdout(), read_stderr()};
}

::testing::AssertionResult wait_for_output(const BackgroundProcess& process, std::string_view text,
                                           int min_count) {
  const bool is_found = wait_until([&] {
    const std::string output = process.read_stderr();
    int count = 0;
    for (auto offset = output.find(text); offset != std::string::npos;
         offset = output.find(text, offset + 1))
      ++count;
    return count >= min_count && output.ends_with('\n');
  });
  return ::testing::AssertionResult(is_found) << "stderr: " << process.read_stderr();
}

ProcessResult run_on_terminal(const ArgumentList& command) {
  const int terminal = open_raw_terminal();
  const fs::path device = ::ptsname(terminal);
  const pid_t child = spawn_process(command, {"/dev/null", device, device});

  // The read fails once the child has closed its side.
  std::string output;
  std::array<char, 4096> chunk{};
  for (ssize_t size = 0; (size = ::read(terminal, chunk.data(), chunk.size())) > 0;) {
    output.append(chunk.data(), size);
  }
  const int status = wait_for_exit(child);
  ::close(terminal);
  return {status, output};
}

ArgumentList wrap_in_shell(const std::string& script, const ArgumentList& command) {
  ArgumentList arguments{"/bin/sh", "-c", script, "sh"};
  arguments.insert(arguments.end(), command.begin(), command.end());
  return arguments;
}

}  // namespace ttlstore::test
