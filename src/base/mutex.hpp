// Mutexes that Clang's thread safety analysis understands. Other compilers ignore the annotations.
#pragma once

#include <cassert>
#include <mutex>
#include <type_traits>

#ifdef __clang__
#define TTLSTORE_ANNOTATE(attribute) __attribute__((attribute))
#else
#define TTLSTORE_ANNOTATE(attribute)
#endif

#define TTLSTORE_CAPABILITY TTLSTORE_ANNOTATE(capability("mutex"))
#define TTLSTORE_SCOPED_CAPABILITY TTLSTORE_ANNOTATE(scoped_lockable)
#define TTLSTORE_GUARDED_BY(mutex) TTLSTORE_ANNOTATE(guarded_by(mutex))
#define TTLSTORE_REQUIRES(...) TTLSTORE_ANNOTATE(requires_capability(__VA_ARGS__))
#define TTLSTORE_ACQUIRE(...) TTLSTORE_ANNOTATE(acquire_capability(__VA_ARGS__))
#define TTLSTORE_TRY_ACQUIRE() TTLSTORE_ANNOTATE(try_acquire_capability(true))
#define TTLSTORE_RELEASE(...) TTLSTORE_ANNOTATE(release_capability(__VA_ARGS__))
#define TTLSTORE_ASSERT_HELD(...) TTLSTORE_ANNOTATE(assert_capability(__VA_ARGS__))
#define TTLSTORE_NO_LOCK_ANALYSIS TTLSTORE_ANNOTATE(no_thread_safety_analysis)

namespace ttlstore {

class TTLSTORE_CAPABILITY Mutex : public std::mutex {
 public:
  void lock() TTLSTORE_ACQUIRE();  // Calls notify_blocking() if it has to wait.
  [[nodiscard]] bool try_lock() TTLSTORE_TRY_ACQUIRE() { return std::mutex::try_lock(); }
  void unlock() TTLSTORE_RELEASE() { std::mutex::unlock(); }

  // For code that the analysis cannot follow, such as a lambda. Debug builds check that some thread
  // holds the mutex.
  void assert_held() TTLSTORE_ASSERT_HELD() { assert(!std::mutex::try_lock()); }
};

// An annotated std::unique_lock. That of a Mutex works with std::condition_variable.
template <class M,
          class Base =
              std::unique_lock<std::conditional_t<std::is_same_v<M, Mutex>, std::mutex, M>>>
class TTLSTORE_SCOPED_CAPABILITY ScopedLock : public Base {
 public:
  explicit ScopedLock(M& mutex) TTLSTORE_ACQUIRE(mutex) : Base(acquire(mutex), std::adopt_lock) {}
  ScopedLock(M& mutex, std::adopt_lock_t tag) TTLSTORE_REQUIRES(mutex) : Base(mutex, tag) {}
  ~ScopedLock() TTLSTORE_RELEASE() = default;

  void lock() TTLSTORE_ACQUIRE() {
    Base::operator=(Base(acquire(*static_cast<M*>(Base::mutex())), std::adopt_lock));
  }
  void unlock() TTLSTORE_RELEASE() { Base::unlock(); }

 private:
  // Base would bypass Mutex::lock().
  static M& acquire(M& mutex) TTLSTORE_NO_LOCK_ANALYSIS {
    mutex.lock();
    return mutex;
  }
};

}  // namespace ttlstore
