#include "platform/futex.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

#include "base/blocking.hpp"

namespace ttlstore {

// std::atomic::wait() is private to a process, and has no timeout.
bool wait_on_futex(const FutexWord& word, std::uint32_t expected,
                   std::optional<std::chrono::milliseconds> timeout) {
  const std::int64_t milliseconds = timeout.value_or(std::chrono::milliseconds()).count();
  const timespec duration{milliseconds / 1000, milliseconds % 1000 * 1'000'000};
  notify_blocking();
  return ::syscall(SYS_futex, &word, FUTEX_WAIT, expected, timeout ? &duration : nullptr) == 0 ||
         errno != ETIMEDOUT;
}

void wake_futex(const FutexWord& word, int count) {
  ::syscall(SYS_futex, &word, FUTEX_WAKE, count);
}

}  // namespace ttlstore
