#include "platform/thread.hpp"

#include <pthread.h>
#include <sched.h>

#include <csignal>

#include "base/error.hpp"
#include "base/scope_exit.hpp"

namespace ttlstore {

std::thread start_thread(const char* name, std::move_only_function<void()> body) {
  sigset_t blocked;
  ::sigfillset(&blocked);
  // A blocked fault signal would kill the process without running its crash handler.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) ::sigdelset(&blocked, fault);
  // A new thread inherits its creator's signal mask, so signals are blocked from its start.
  sigset_t previous{};
  ::pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  const ScopeExit restore([&] { ::pthread_sigmask(SIG_SETMASK, &previous, nullptr); });
  try {
    return std::thread([name, body = std::move(body)] mutable {
      ::pthread_setname_np(::pthread_self(), name);
      body();
    });
  } catch (const std::system_error& error) {
    throw make_system_error(error.code().value(), "start a thread");
  }
}

std::uint32_t get_current_core() { return static_cast<std::uint32_t>(::sched_getcpu()); }

}  // namespace ttlstore
