#include "platform/memory_mapping.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <vector>

#include "base/coding.hpp"
#include "base/error.hpp"

namespace ttlstore {
namespace {

// For the pages that overlap `bytes`. Returns false and sets errno on a failure.
bool advise_pages(std::string_view bytes, int advice) {
  const std::size_t padding = reinterpret_cast<std::uintptr_t>(bytes.data()) % ::getpagesize();
  return ::madvise(const_cast<char*>(bytes.data() - padding), bytes.size() + padding, advice) == 0;
}

}  // namespace

MemoryMapping::MemoryMapping(char* data, std::size_t size) : data_(data), size_(size) {
  ::madvise(data_, size_, MADV_DONTFORK);
}

MemoryMapping::~MemoryMapping() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

MemoryMapping MemoryMapping::map_anonymous(std::size_t size) {
  size = round_up(size, ::getpagesize());
  void* mapped = ::mmap(nullptr, size + kHugePageBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw make_system_error(errno, "allocate memory");
  auto* start = static_cast<char*>(mapped);
  const std::size_t padding = -reinterpret_cast<std::uintptr_t>(start) % kHugePageBytes;
  if (padding > 0) ::munmap(start, padding);
  ::munmap(start + padding + size, kHugePageBytes - padding);
  return {start + padding, size};
}

MemoryMapping MemoryMapping::map_file(int descriptor, std::size_t size, bool writable,
                                      const std::filesystem::path& path) {
  if (size == 0) return {};
  void* mapped =
      ::mmap(nullptr, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, descriptor, 0);
  if (mapped == MAP_FAILED) throw make_system_error(errno, "map", path);
  return {static_cast<char*>(mapped), size};
}

void MemoryMapping::replace_pages(MemoryMapping source) const {
  if (source.size_ != size_) throw make_system_error(EINVAL, "remap a file whose size has changed");
  if (::mremap(source.data_, size_, size_, MREMAP_MAYMOVE | MREMAP_FIXED, data_) == MAP_FAILED) {
    throw make_system_error(errno, "remap a file");
  }
  source.data_ = nullptr;
}

bool MemoryMapping::prefault_for_writing() const { return ttlstore::prefault_for_writing(view()); }

bool MemoryMapping::is_cached() const {
  std::vector<unsigned char> pages(ceil_div(size_, ::getpagesize()));
  return ::mincore(data_, size_, pages.data()) == 0 &&
         std::ranges::all_of(pages, [](unsigned char page) { return (page & 1) != 0; });
}

void MemoryMapping::advise_huge_pages() const { ::madvise(data_, size_, MADV_HUGEPAGE); }

void MemoryMapping::advise_random_access() const { ::madvise(data_, size_, MADV_RANDOM); }

void MemoryMapping::release_pages() const { ::madvise(data_, size_, MADV_DONTNEED); }

bool prefault_for_writing(std::string_view bytes) {
  return advise_pages(bytes, MADV_POPULATE_WRITE) || errno != EFAULT;
}

void read_ahead(const char* start, std::size_t size) { advise_pages({start, size}, MADV_WILLNEED); }

void release_pages(std::string_view bytes) { advise_pages(bytes, MADV_DONTNEED); }

}  // namespace ttlstore
