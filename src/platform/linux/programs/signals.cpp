#include "platform/signals.hpp"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <cassert>
#include <cerrno>
#include <csignal>
#include <thread>

namespace ttlstore {
namespace {

std::atomic<const std::function<void()>*> active_stop_callback;

// Async-signal-safe.
void set_handler_unless_ignored(int signal, void (*handler)(int)) {
  struct sigaction action{};
  ::sigaction(signal, nullptr, &action);
  if (action.sa_handler == SIG_IGN) return;
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigaction(signal, &action, nullptr);
}

// The kernel applies no default action to PID 1, so that process needs a handler.
void terminate_on_signal(int signal) {
  void (*const exit_handler)(int) = [](int number) { ::_exit(128 + number); };
  set_handler_unless_ignored(signal, ::getpid() == 1 ? exit_handler : SIG_DFL);
}

void handle_stop_signal(int signal) {
  terminate_on_signal(signal);
  if (const auto* stop = active_stop_callback.load()) (*stop)();
}

}  // namespace

void initialize_signals() {
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) terminate_on_signal(signal);
}

void ignore_broken_pipes() { std::signal(SIGPIPE, SIG_IGN); }

void exit_when_output_closes(int exit_status) {
  std::thread([exit_status] {
    pollfd output{.fd = STDOUT_FILENO, .events = 0, .revents = 0};  // POLLERR is always reported.
    while (::poll(&output, 1, -1) == -1) {
      if (errno != EINTR) return;
    }
    std::raise(SIGPIPE);
    ::_exit(exit_status);
  }).detach();
}

StopOnSignal::StopOnSignal(std::function<void()> stop) : stop_(std::move(stop)) {
  assert(active_stop_callback.load() == nullptr);
  active_stop_callback = &stop_;
  for (const int signal : {SIGINT, SIGTERM}) set_handler_unless_ignored(signal, handle_stop_signal);
}

StopOnSignal::~StopOnSignal() { active_stop_callback = nullptr; }

}  // namespace ttlstore
