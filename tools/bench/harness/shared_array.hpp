#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <span>
#include <type_traits>

#include "harness/posix.hpp"

namespace ttlstore::bench {

// A zeroed array in a shared mapping. It stays shared across fork(), and the kernel does not count
// it as anonymous memory, so its size is never charged to an engine.
template <class T>
class SharedArray : public std::span<T> {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  explicit SharedArray(std::size_t count) : std::span<T>(map(count), count) {}
  SharedArray(const SharedArray&) = delete;
  SharedArray& operator=(const SharedArray&) = delete;
  ~SharedArray() { ::munmap(this->data(), this->size_bytes()); }

 private:
  static T* map(std::size_t count) {
    void* address = ::mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) throw_errno("map the benchmark's tables");
    return static_cast<T*>(address);
  }
};

}  // namespace ttlstore::bench
