#pragma once

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <memory>

#include "blob/blob_fixture.hpp"

namespace ttlstore::test {

// An object that forked children share with the test.
template <class T>
[[nodiscard]] std::shared_ptr<T> make_shared_with_children() {
  void* memory =
      ::mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return {new (memory) T(), [](T* object) { ::munmap(object, sizeof(T)); }};
}

// Runs a function in a forked child, which the destructor kills.
class ChildProcess {
 public:
  explicit ChildProcess(const std::function<void()>& body) {
    std::fflush(nullptr);
    id_ = ::fork();
    if (id_ != 0) return;
    try {
      body();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    std::fflush(nullptr);
    ::_exit(::testing::Test::HasFailure() ? 1 : 0);
  }

  ChildProcess(const ChildProcess&) = delete;
  ~ChildProcess() { kill(); }

  [[nodiscard]] pid_t get_id() const { return id_; }

  // Returns the status from waitpid(), once the child has ended or stopped.
  int wait() {
    int status = 0;
    ::waitpid(id_, &status, WUNTRACED);
    has_ended_ = !WIFSTOPPED(status);
    return status;
  }

  void resume() const { ::kill(id_, SIGCONT); }

  // Fails the test if the child has already failed.
  void kill() {
    if (has_ended_) return;
    ::kill(id_, SIGKILL);
    int status = 0;
    do {
      status = wait();
    } while (!has_ended_);
    EXPECT_TRUE(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)) << status;
  }

 private:
  pid_t id_ = 0;
  bool has_ended_ = false;
};

class IpcTest : public BlobTest {
 protected:
  // Has threads and the system clock, and a short lock timeout.
  [[nodiscard]] Store open_live(const Options& options = {},
                                std::chrono::milliseconds timeout = 1s) {
    return Store(std::make_unique<store::Engine>(
        wrap_with_hooks(open_directory(dir, true), hooks), options,
        store::InternalOptions{.hash_seed = kHashSeed, .lock_timeout = timeout}));
  }
};

}  // namespace ttlstore::test
