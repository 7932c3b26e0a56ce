// Signal handling for the programs. A signal that the parent process left ignored stays ignored.
#pragma once

#include <functional>

namespace ttlstore {

// Makes termination signals effective in PID 1 too, such as a container's main process, and makes a
// write beyond the file size limit fail instead of dumping core.
void initialize_signals();

// Makes a write to a closed pipe fail instead of terminating the process.
void ignore_broken_pipes();

// Terminates the process as soon as standard output has no reader, without waiting for a write.
// `exit_status` applies if SIGPIPE is ignored or blocked.
void exit_when_output_closes(int exit_status);

// During its lifetime, SIGINT and SIGTERM call `stop`, which must be async-signal-safe. A repeated
// signal terminates the process. At most one instance may exist at a time.
class StopOnSignal {
 public:
  explicit StopOnSignal(std::function<void()> stop);
  StopOnSignal(const StopOnSignal&) = delete;
  StopOnSignal& operator=(const StopOnSignal&) = delete;
  ~StopOnSignal();

 private:
  std::function<void()> stop_;
};

}  // namespace ttlstore
