// Runs the real programs.
#pragma once

#include <sys/types.h>

#include <ostream>
#include <string>
#include <vector>

#include "support/fixture.hpp"

namespace ttlstore::test {

using ArgumentList = std::vector<std::string>;

struct ProcessResult {
  int status = 0;  // As a shell reports it: 128 and up for a signal.
  std::string out{};
  std::string err{};

  bool operator==(const ProcessResult&) const = default;
  friend std::ostream& operator<<(std::ostream& stream, const ProcessResult& result);
};

[[nodiscard]] std::string get_program_path(const std::string& name);

// `command` starts with the program's path.
[[nodiscard]] ProcessResult run_process(const ArgumentList& command, const std::string& input = "");

// A program that runs concurrently with the test. The destructor kills it.
class BackgroundProcess {
 public:
  explicit BackgroundProcess(const ArgumentList& command, const std::string& input = "");
  BackgroundProcess(const BackgroundProcess&) = delete;
  BackgroundProcess& operator=(const BackgroundProcess&) = delete;
  ~BackgroundProcess();

  [[nodiscard]] pid_t get_pid() const { return pid_; }

  // The output so far.
  [[nodiscard]] std::string read_stdout() const {
    return read_file(stream_directory_.get_path() / "out");
  }
  [[nodiscard]] std::string read_stderr() const {
    return read_file(stream_directory_.get_path() / "err");
  }

  // Sends `signal`, unless it is 0, and waits for the process to exit. Call at most once.
  ProcessResult finish(int signal = 0);

 private:
  TempDirectory stream_directory_;
  pid_t pid_ = 0;
};

// Waits until the standard error of `process` contains `text` at least `min_count` times.
[[nodiscard]] ::testing::AssertionResult wait_for_output(const BackgroundProcess& process,
                                                         std::string_view text, int min_count = 1);

// Connects standard output and error to a pseudo-terminal, and returns both in ProcessResult::out.
[[nodiscard]] ProcessResult run_on_terminal(const ArgumentList& command);

// A command that runs `command` as the "$@" of a shell script, such as `"$@" >/dev/full`.
[[nodiscard]] ArgumentList wrap_in_shell(const std::string& script, const ArgumentList& command);

}  // namespace ttlstore::test
