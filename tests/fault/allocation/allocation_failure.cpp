#include "fault/allocation/allocation_failure.hpp"

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>
#include <thread>

namespace ttlstore::test {
namespace {

thread_local AllocationFailure* current_failure = nullptr;
std::atomic<std::thread::id> only_allocating_thread;

}  // namespace

AllocationFailure::AllocationFailure(std::int64_t index, FailureMode mode)
    : allocations_left_(index), mode_(mode) {
  current_failure = this;
}

AllocationFailure::~AllocationFailure() { current_failure = nullptr; }

bool AllocationFailure::should_fail() {
  const std::thread::id allowed = only_allocating_thread;
  if (allowed != std::thread::id() && allowed != std::this_thread::get_id()) return true;
  if (current_failure == nullptr) return false;
  const std::int64_t left = current_failure->allocations_left_--;
  return left == 0 || (left < 0 && current_failure->mode_ == FailureMode::persistent);
}

void fail_background_allocations(bool enabled) {
  only_allocating_thread = enabled ? std::this_thread::get_id() : std::thread::id();
}

}  // namespace ttlstore::test

using ttlstore::test::AllocationFailure;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

// A sanitizer owns malloc, so only C++ allocations fail.
void* operator new(std::size_t size) {
  void* memory = AllocationFailure::should_fail() ? nullptr : std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  return AllocationFailure::should_fail() ? nullptr : std::malloc(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

#else

// This also covers LMDB, zstd and the C library.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
extern "C" {

void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);

void* malloc(std::size_t size) noexcept {
  if (!AllocationFailure::should_fail()) return __libc_malloc(size);
  errno = ENOMEM;
  return nullptr;
}

void* calloc(std::size_t count, std::size_t size) noexcept {
  if (!AllocationFailure::should_fail()) return __libc_calloc(count, size);
  errno = ENOMEM;
  return nullptr;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)

#endif
