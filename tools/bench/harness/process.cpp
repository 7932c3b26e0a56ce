#include "harness/process.hpp"

#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>

namespace ttlstore::bench {
namespace {

// The number after `label`, in a file of "label: number" lines.
std::optional<std::int64_t> read_field(const std::filesystem::path& file, std::string_view label) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(label)) return std::stoll(line.substr(label.size()));
  }
  return std::nullopt;
}

Seconds read_clock(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::map<pid_t, std::int64_t> count_context_switches(pid_t process) {
  std::map<pid_t, std::int64_t> switches;
  for (const auto& task :
       std::filesystem::directory_iterator("/proc/" + std::to_string(process) + "/task")) {
    const pid_t thread = std::stoi(task.path().filename());
    if (thread == ::gettid()) continue;
    for (const char* label : {"voluntary_ctxt_switches:", "nonvoluntary_ctxt_switches:"}) {
      switches[thread] += read_field(task.path() / "status", label).value_or(0);
    }
  }
  return switches;
}

bool is_any_background_thread_busy() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (std::stoi(task.path().filename()) == ::gettid()) continue;
    std::string fields;
    std::getline(std::ifstream(task.path() / "stat"), fields);
    const std::size_t name_end = fields.rfind(')');  // Missing if the thread has just ended.
    if (name_end != std::string::npos && fields.at(name_end + 2) != 'S') return true;
  }
  return false;
}

}  // namespace

std::uint64_t get_anonymous_bytes(pid_t process) {
  return read_field("/proc/" + std::to_string(process) + "/status", "RssAnon:").value_or(0) * 1024;
}

std::uint64_t get_resident_bytes(pid_t process) {
  return read_field("/proc/" + std::to_string(process) + "/status", "VmRSS:").value_or(0) * 1024;
}

std::int64_t get_bytes_written() {
  const auto queued = read_field("/proc/self/io", "write_bytes:");
  const auto cancelled = read_field("/proc/self/io", "cancelled_write_bytes:");
  if (!queued || !cancelled) throw std::runtime_error("this kernel has no /proc/self/io");
  return *queued - *cancelled;
}

Seconds get_thread_cpu_time() { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

Seconds get_background_cpu_time() {
  const Seconds own = get_thread_cpu_time();
  return read_clock(CLOCK_PROCESS_CPUTIME_ID) - own;
}

Seconds wait_for_background_threads() {
  using namespace std::chrono_literals;
  constexpr auto idle_threshold = 10ms;
  constexpr auto timeout = 2min;
  const Stopwatch watch;
  // Work that resumes after a pause belongs to the phase, but a single short timer wakeup does not.
  Seconds busy_until{};
  for (bool was_busy = true; watch.get_elapsed() < busy_until + idle_threshold;) {
    const bool is_busy = is_any_background_thread_busy();
    if (is_busy && was_busy) busy_until = watch.get_elapsed();
    was_busy = is_busy;
    if (busy_until > timeout)
      throw std::runtime_error("background threads did not become idle within 2 minutes");
    std::this_thread::sleep_for(1ms);
  }
  return busy_until;
}

std::uint64_t count_background_wakeups(Seconds period, pid_t other_process) {
  const auto count_switches = [other_process] {
    auto switches = count_context_switches(::getpid());
    if (other_process != 0) switches.merge(count_context_switches(other_process));
    return switches;
  };
  auto before = count_switches();
  std::this_thread::sleep_for(period);
  std::uint64_t wakeups = 0;
  for (const auto& [thread, switches] : count_switches()) {
    wakeups += switches - before[thread];
    before.erase(thread);
  }
  return wakeups + before.size();  // Each thread that exited had one wakeup.
}

}  // namespace ttlstore::bench
