#include "platform/fork.hpp"

#include <pthread.h>
#include <unistd.h>

#include <tuple>
#include <vector>

#include "base/error.hpp"
#include "base/mutex.hpp"

namespace ttlstore {
namespace {

struct DescriptorRegistry {
  Mutex mutex;
  std::vector<int> descriptors TTLSTORE_GUARDED_BY(mutex);
  Mutex fork_safe_mutex;
};

// Never destroyed, because a store with static lifetime may close after static destructors run.
DescriptorRegistry& get_registry() {
  static auto* const instance = new DescriptorRegistry;
  return *instance;
}

}  // namespace

void ForkDetector::install_handlers() {
  static const int error_number =
      ::pthread_atfork([]() TTLSTORE_NO_LOCK_ANALYSIS { get_registry().mutex.lock(); },
                       []() TTLSTORE_NO_LOCK_ANALYSIS { get_registry().mutex.unlock(); },
                       []() TTLSTORE_NO_LOCK_ANALYSIS {
                         ++fork_depth_;
                         std::construct_at(&get_registry().fork_safe_mutex);
                         for (const int descriptor : get_registry().descriptors)
                           ::close(descriptor);
                         get_registry().descriptors.clear();
                         get_registry().mutex.unlock();
                       });
  if (error_number != 0) throw make_system_error(error_number, "register fork handlers");
}

Mutex& get_fork_safe_mutex() { return get_registry().fork_safe_mutex; }

ForkDetector::ForkDetector() : initial_depth_(fork_depth_) { install_handlers(); }

void ForkDetector::throw_forked() {
  throw Error(Errc::forked,
              "this handle was opened before fork() and belongs to the parent process; "
              "only a Store of a primary works in the child, so open this one again");
}

ParentOnlyDescriptor::ParentOnlyDescriptor(const std::function<int()>& open) {
  ForkDetector::install_handlers();
  DescriptorRegistry& registry = get_registry();
  const ScopedLock lock(registry.mutex);
  registry.descriptors.reserve(registry.descriptors.size() + 1);
  descriptor_ = open();
  registry.descriptors.push_back(descriptor_);
}

ParentOnlyDescriptor::~ParentOnlyDescriptor() {
  DescriptorRegistry& registry = get_registry();
  const ScopedLock lock(registry.mutex);
  std::erase(registry.descriptors, descriptor_);
  ::close(descriptor_);
}

CloseOnFork::CloseOnFork(FileDescriptor& descriptor) : descriptor_(descriptor) {
  DescriptorRegistry& registry = get_registry();
  const ScopedLock lock(registry.mutex);
  registry.descriptors.push_back(descriptor.get());
}

CloseOnFork::~CloseOnFork() {
  if (fork_.is_in_child()) {
    std::ignore = descriptor_.release();  // The number may since have been reused.
    return;
  }
  DescriptorRegistry& registry = get_registry();
  const ScopedLock lock(registry.mutex);
  std::erase(registry.descriptors, descriptor_.get());
}

}  // namespace ttlstore
