#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>
#include <utility>

#include "platform/file_descriptor.hpp"

namespace ttlstore {

// An owned range of address space, which a forked child does not inherit.
class MemoryMapping {
 public:
  static constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

  // Zeroed memory, aligned for huge pages.
  [[nodiscard]] static MemoryMapping map_anonymous(std::size_t size);
  [[nodiscard]] static MemoryMapping map_file(NativeHandle descriptor, std::size_t size,
                                              bool writable, const std::filesystem::path& path);

  MemoryMapping() = default;
  MemoryMapping(MemoryMapping&& other) noexcept { *this = std::move(other); }
  MemoryMapping& operator=(MemoryMapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~MemoryMapping();

  [[nodiscard]] char* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::string_view view() const { return {data_, size_}; }

  // Moves the pages of `source`, which has the same size, to this address range. Other threads may
  // concurrently read the bytes that are equal in both.
  void replace_pages(MemoryMapping source) const;

  // See the free function.
  [[nodiscard]] bool prefault_for_writing() const;

  // Whether all pages of a file mapping are in the page cache.
  [[nodiscard]] bool is_cached() const;

  // Hints, which the kernel may ignore.
  void advise_huge_pages() const;
  void advise_random_access() const;

  // Drops the resident pages of a file mapping, whose contents do not change. This keeps a scan of
  // a large file out of the process's resident set.
  void release_pages() const;

 private:
  MemoryMapping(char* data, std::size_t size);

  char* data_ = nullptr;
  std::size_t size_ = 0;
};

// Takes the write faults of the pages that overlap `bytes` in one system call. A full disk then
// raises no SIGBUS until they are written back. Returns false if the disk has no space for them.
bool prefault_for_writing(std::string_view bytes);

// Advises the kernel that `size` bytes of a mapped file at `start` will be read soon.
void read_ahead(const char* start, std::size_t size);

// Like MemoryMapping::release_pages(), for the pages that overlap `bytes` of a mapped file.
void release_pages(std::string_view bytes);

}  // namespace ttlstore
