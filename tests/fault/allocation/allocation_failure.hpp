#pragma once

#include <cstdint>

namespace ttlstore::test {

enum class FailureMode : std::uint8_t {
  transient,   // One allocation fails.
  persistent,  // That allocation fails, and so does every later one.
};

// For its lifetime, fails the calling thread's allocation number `index`, counted from 0.
class AllocationFailure {
 public:
  AllocationFailure(std::int64_t index, FailureMode mode);
  AllocationFailure(const AllocationFailure&) = delete;
  ~AllocationFailure();

  [[nodiscard]] bool has_failed() const { return allocations_left_ < 0; }

  // For the allocator. Counts one allocation of the calling thread.
  [[nodiscard]] static bool should_fail();

 private:
  std::int64_t allocations_left_;
  FailureMode mode_;
};

// While enabled, every allocation fails on every thread but the one that enabled it.
void fail_background_allocations(bool enabled);

}  // namespace ttlstore::test
