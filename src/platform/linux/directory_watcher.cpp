#include "platform/directory_watcher.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstring>
#include <vector>

#include "base/error.hpp"
#include "base/mutex.hpp"
#include "platform/fork.hpp"
#include "platform/thread.hpp"

namespace ttlstore {

CancellationEvent::CancellationEvent() : event_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!event_.is_valid()) throw make_system_error(errno, "create an event descriptor");
}

void CancellationEvent::cancel() noexcept {
  const int saved_errno = errno;
  is_cancelled_ = true;
  ::eventfd_write(event_.get(), 1);
  errno = saved_errno;
}

bool CancellationEvent::wait(std::chrono::milliseconds timeout, int descriptor,
                             int other_descriptor) const {
  std::array<pollfd, 3> descriptors = {
      {{event_.get(), POLLIN, 0}, {descriptor, POLLIN, 0}, {other_descriptor, POLLIN, 0}}};
  ::poll(descriptors.data(), descriptors.size(),
         timeout.count() > INT_MAX ? -1 : static_cast<int>(std::max<long>(timeout.count(), 0)));
  return descriptors[1].revents != 0;
}

// The events of one directory. The process shares one inotify instance, since a user has only 128
// by default. The instance has no thread: one waiter polls it, and wakes the waiters whose events
// it reads. A subscription is not thread-safe.
class DirectoryWatcher::Subscription {
 public:
  // `mask` is a set of IN_* flags.
  explicit Subscription(std::uint32_t mask)
      : instance_(Instance::get_current()),
        mask_(mask),
        wakeup_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (!wakeup_.is_valid()) throw make_system_error(errno, "create an event descriptor");
    const ScopedLock lock(instance_.mutex);
    instance_.subscriptions.push_back(this);
  }

  Subscription(const Subscription&) = delete;

  ~Subscription() {
    std::unique_ptr<ParentOnlyDescriptor> unused_descriptor;  // Closed outside the lock.
    const ScopedLock lock(instance_.mutex);
    std::erase(instance_.subscriptions, this);
    if (instance_.subscriptions.empty()) {
      unused_descriptor = std::move(instance_.descriptor);
      return;
    }
    const auto covers_mask = [this](const Subscription* other) {
      return other->watch_id_ == watch_id_ && (mask_ & ~other->mask_) == 0;
    };
    if (watch_id_ < 0 || std::ranges::any_of(instance_.subscriptions, covers_mask)) return;
    // The other subscriptions add the watch again, without the events that only this one needed.
    ::inotify_rm_watch(instance_.descriptor->get(), watch_id_);
    for (Subscription* other : instance_.subscriptions) {
      if (other->watch_id_ == watch_id_) other->deactivate();
    }
  }

  // Throws if the limit on inotify instances or watches is reached.
  void activate(const std::filesystem::path& directory) {
    const ScopedLock lock(instance_.mutex);
    if (!instance_.descriptor) {
      instance_.descriptor = std::make_unique<ParentOnlyDescriptor>([] {
        const int number = ::inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
        if (number < 0) throw make_system_error(errno, "create an inotify instance");
        return number;
      });
    }
    watch_id_ =
        ::inotify_add_watch(instance_.descriptor->get(), directory.c_str(), mask_ | IN_MASK_ADD);
    if (watch_id_ < 0) throw make_system_error(errno, "watch", directory);
  }

  // A subscription that becomes inactive first reports an event.
  [[nodiscard]] bool is_active() const {
    const ScopedLock lock(instance_.mutex);
    return watch_id_ >= 0;
  }

  // Returns true if an event has occurred since the previous call.
  bool wait(const CancellationEvent& cancellation, std::chrono::milliseconds timeout) {
    using std::chrono::milliseconds;
    const auto start_time = std::chrono::steady_clock::now();
    ScopedLock lock(instance_.mutex);
    for (milliseconds remaining = timeout; !has_event_ && watch_id_ >= 0;) {
      const bool is_poller = !std::exchange(instance_.has_poller, true);
      const int events = is_poller ? instance_.descriptor->get() : -1;
      is_waiting_ = true;
      lock.unlock();
      if (eventfd_t count = 0; cancellation.wait(remaining, wakeup_.get(), events)) {
        ::eventfd_read(wakeup_.get(), &count);
      }
      lock.lock();
      is_waiting_ = false;
      if (is_poller) instance_.has_poller = false;
      instance_.dispatch_events();
      remaining =
          timeout - std::chrono::floor<milliseconds>(std::chrono::steady_clock::now() - start_time);
      if (remaining <= milliseconds(0) || cancellation.is_cancelled()) break;
    }
    if (!instance_.has_poller) {
      const auto successor =
          std::ranges::find(instance_.subscriptions, true, &Subscription::is_waiting_);
      if (successor != instance_.subscriptions.end())
        ::eventfd_write((*successor)->wakeup_.get(), 1);
    }
    return std::exchange(has_event_, false);
  }

 private:
  struct Instance {
    // Never destroyed, because a handle with static lifetime may outlive it. A forked child creates
    // a new instance, since the inherited mutex may be locked.
    static Instance& get_current() {
      static constinit std::atomic<Instance*> current = nullptr;
      Instance* existing = current;
      if (existing != nullptr && !existing->fork.is_in_child()) return *existing;
      auto created = std::make_unique<Instance>();
      created->inherited = existing;
      return current.compare_exchange_strong(existing, created.get()) ? *created.release()
                                                                      : *existing;
    }

    void dispatch_events() TTLSTORE_REQUIRES(mutex) {
      std::array<char, 4096> buffer;
      for (ssize_t size = std::ssize(buffer); size > std::ssize(buffer) / 2;) {
        size = ::read(descriptor->get(), buffer.data(), buffer.size());
        for (ssize_t offset = 0; offset < size;) {
          inotify_event event;
          std::memcpy(&event, buffer.data() + offset, sizeof(event));
          offset += static_cast<ssize_t>(sizeof(event) + event.len);
          for (Subscription* subscription : subscriptions) {
            const bool matches = event.wd == subscription->watch_id_;
            if (matches && (event.mask & IN_IGNORED) != 0) {
              subscription->deactivate();
            } else if ((event.mask & (matches ? subscription->mask_ : IN_Q_OVERFLOW)) != 0) {
              subscription->notify();
            }
          }
        }
      }
    }

    ForkDetector fork;
    Instance* inherited = nullptr;  // Keeps the parent's instance reachable for leak checkers.
    Mutex mutex;
    std::unique_ptr<ParentOnlyDescriptor> descriptor TTLSTORE_GUARDED_BY(mutex);
    std::vector<Subscription*> subscriptions TTLSTORE_GUARDED_BY(mutex);
    bool has_poller TTLSTORE_GUARDED_BY(mutex) = false;
  };

  void notify() {
    if (!std::exchange(has_event_, true) && is_waiting_) ::eventfd_write(wakeup_.get(), 1);
  }

  void deactivate() {
    watch_id_ = -1;
    notify();
  }

  Instance& instance_;
  const std::uint32_t mask_;
  const FileDescriptor wakeup_;

  // Guarded by `instance_.mutex`. The analysis cannot see that all subscriptions share it.
  int watch_id_ = -1;
  bool has_event_ = false;
  bool is_waiting_ = false;
};

DirectoryWatcher::DirectoryWatcher(const Directory& directory, Events events)
    : directory_(directory.reopen()),
      subscription_(std::make_unique<Subscription>(
          IN_DELETE |
          (events == Events::changes ? IN_MODIFY | IN_ATTRIB | IN_MOVED_TO | IN_MOVE_SELF : 0))),
      poll_interval_(events == Events::changes ? 50 : 1000) {
  try_subscribe();
}

DirectoryWatcher::~DirectoryWatcher() = default;

bool DirectoryWatcher::try_subscribe() {
  try {
    directory_->call_with_path(
        [this](const std::filesystem::path& path) { subscription_->activate(path); });
    return true;
  } catch (const Error&) {
    next_poll_time_ = std::chrono::steady_clock::now() + poll_interval_;
    return false;
  }
}

bool DirectoryWatcher::wait(const CancellationEvent& cancellation,
                            std::chrono::milliseconds timeout) {
  using std::chrono::steady_clock;
  if (subscription_->is_active()) return subscription_->wait(cancellation, timeout);
  if (const auto now = steady_clock::now(); now < next_poll_time_) {
    cancellation.wait(
        std::min(timeout, std::chrono::ceil<std::chrono::milliseconds>(next_poll_time_ - now)));
    if (steady_clock::now() < next_poll_time_) return false;
  }
  try_subscribe();
  return true;
}

FileDeletionWatcher::FileDeletionWatcher(const Directory& directory,
                                         std::function<void()> on_deletion)
    : directory_(directory.reopen()),
      thread_(start_thread(
          "ttl-watch", [this, on_deletion = std::move(on_deletion)] { run_loop(on_deletion); })) {}

FileDeletionWatcher::~FileDeletionWatcher() {
  stop_.cancel();
  thread_.join();
}

void FileDeletionWatcher::run_loop(const std::function<void()>& on_deletion) const {
  using std::chrono::milliseconds;
  // Closing an inotify instance takes milliseconds. With this delay a short run never opens one.
  stop_.wait(milliseconds(100));
  while (!stop_.is_cancelled()) {
    try {
      DirectoryWatcher watcher(*directory_, DirectoryWatcher::Events::deletions);
      while (!stop_.is_cancelled()) {
        on_deletion();
        stop_.wait(milliseconds(10));
        watcher.wait(stop_, kNoTimeout);
      }
    } catch (const std::exception&) {
      // The process is out of descriptors or memory.
      on_deletion();
      stop_.wait(milliseconds(1000));
    }
  }
}

}  // namespace ttlstore
