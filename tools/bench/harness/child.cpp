#include "harness/child.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <span>
#include <sstream>
#include <stdexcept>
#include <thread>

#include "harness/process.hpp"
#include "harness/shared_array.hpp"

namespace ttlstore::bench {
namespace {

constexpr std::chrono::milliseconds memory_sampling_period{10};
constexpr std::size_t reply_capacity = 64 << 10;

volatile std::sig_atomic_t interrupted = 0;

std::string encode_metrics(const Metrics& metrics) {
  std::ostringstream text;
  text << std::hexfloat;
  for (const auto& [name, value] : metrics) text << name << '\n' << value << '\n';
  return text.str();
}

Metrics decode_metrics(const std::string& reply) {
  Metrics metrics;
  std::istringstream text(reply);
  for (std::string name, value; std::getline(text, name) && std::getline(text, value);) {
    metrics[name] = std::stod(value);
  }
  return metrics;
}

// Writes the encoded metrics, or an error message, to `reply`.
[[noreturn]] void run_child(const std::function<Metrics()>& measure, std::span<char> reply) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::string text;
  int status = EXIT_SUCCESS;
  try {
    const std::uint64_t harness_bytes = get_anonymous_bytes(::getpid());
    Metrics metrics = measure();
    metrics[harness_memory_metric] = to_mib(harness_bytes);
    text = encode_metrics(metrics);
  } catch (const std::exception& error) {
    text = error.what();
    status = EXIT_FAILURE;
  }
  text.copy(reply.data(), reply.size() - 1);
  ::_exit(status);  // Destructors and buffered output belong to the parent.
}

}  // namespace

Metrics measure_in_child(const std::function<Metrics()>& measure) {
  const SharedArray<char> reply(reply_capacity);
  const pid_t child = ::fork();
  if (child < 0) throw_errno("fork");
  if (child == 0) run_child(measure, reply);

  std::uint64_t peak_bytes = 0;
  int status = 0;
  for (pid_t ended = 0; ended != child; ended = ::waitpid(child, &status, WNOHANG)) {
    if (ended < 0) throw_errno("wait for a child process");
    if (interrupted) ::kill(child, SIGKILL);
    peak_bytes = std::max(peak_bytes, get_anonymous_bytes(child));
    std::this_thread::sleep_for(memory_sampling_period);
  }

  if (interrupted) throw std::runtime_error("interrupted");
  if (WIFSIGNALED(status)) throw std::runtime_error(::strsignal(WTERMSIG(status)));
  if (WEXITSTATUS(status) != EXIT_SUCCESS) throw std::runtime_error(reply.data());
  Metrics metrics = decode_metrics(reply.data());
  metrics[peak_memory_metric] = to_mib(peak_bytes);
  return metrics;
}

void unwind_on_interrupt() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    const auto previous = std::signal(signal, [](int) { interrupted = 1; });
    if (previous == SIG_IGN) std::signal(signal, SIG_IGN);  // As under nohup.
  }
}

}  // namespace ttlstore::bench
