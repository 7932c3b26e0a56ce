// One file per key, with deadlines and an exact LRU list in memory. Not thread-safe.
#include <fcntl.h>

#include <cstdio>
#include <list>
#include <stdexcept>
#include <unordered_map>

#include "engines/deadline.hpp"
#include "engines/engine.hpp"
#include "harness/posix.hpp"

namespace ttlstore::bench {
namespace {

class FileCache final : public EvictingEngine {
 public:
  explicit FileCache(const EngineOptions& setup)
      : directory_(::open(setup.directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                   "open " + setup.directory.string()),
        max_disk_(setup.max_disk) {}

  void set(std::string_view key, std::string_view value, std::chrono::milliseconds ttl) override {
    if (const auto found = index_.find(key); found != index_.end()) remove_entry(found->second);
    while (!entries_.empty() && allocated_bytes_ + get_allocation(value.size()) > max_disk_) {
      if (::unlinkat(directory_.get(), entries_.back().key.c_str(), 0) != 0)
        throw_errno("delete " + entries_.back().key);
      remove_entry(std::prev(entries_.end()));
    }
    const Entry& entry =
        entries_.emplace_front(std::string(key), value.size(), compute_deadline(ttl));
    index_.emplace(entry.key, entries_.begin());
    allocated_bytes_ += get_allocation(entry.size);

    constexpr const char* temp_name = "incomplete";
    const CheckedDescriptor file(
        ::openat(directory_.get(), temp_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
        "create a file");
    if (::write(file.get(), value.data(), value.size()) != std::ssize(value))
      throw_errno("write " + entry.key);
    if (::renameat(directory_.get(), temp_name, directory_.get(), entry.key.c_str()) != 0)
      throw_errno("rename a file to " + entry.key);
  }

  GetResult get(std::string_view key, std::string& value) override {
    const auto found = index_.find(key);
    if (found == index_.end() || found->second->deadline <= get_unix_millis()) return std::nullopt;
    entries_.splice(entries_.begin(), entries_, found->second);
    const Entry& entry = entries_.front();
    const CheckedDescriptor file(
        ::openat(directory_.get(), entry.key.c_str(), O_RDONLY | O_NOATIME | O_CLOEXEC),
        "open a file");
    value.resize_and_overwrite(entry.size, [&](char*, std::size_t) { return entry.size; });
    if (::read(file.get(), value.data(), value.size()) != std::ssize(value))
      throw_errno("read " + entry.key);
    return value;
  }

  std::uint64_t count_live_bytes() override {
    std::uint64_t total = 0;
    for (const Entry& entry : entries_) total += entry.key.size() + entry.size;
    return total;
  }

 private:
  struct Entry {
    std::string key;  // Also the file name.
    std::size_t size;
    std::int64_t deadline;
  };
  using EntryList = std::list<Entry>;

  // Whole blocks, and an estimate for the directory entry.
  static std::uint64_t get_allocation(std::size_t size) {
    constexpr std::uint64_t block_size = 4096;
    constexpr std::uint64_t directory_entry_size = 64;
    return (size + block_size - 1) / block_size * block_size + directory_entry_size;
  }

  void remove_entry(EntryList::iterator entry) {
    allocated_bytes_ -= get_allocation(entry->size);
    index_.erase(entry->key);
    entries_.erase(entry);
  }

  CheckedDescriptor directory_;
  std::uint64_t max_disk_;
  std::uint64_t allocated_bytes_ = 0;
  EntryList entries_;  // The most recently used is first.
  std::unordered_map<std::string_view, EntryList::iterator> index_;
};

}  // namespace

std::unique_ptr<EvictingEngine> open_files(const EngineOptions& setup) {
  return std::make_unique<FileCache>(setup);
}

}  // namespace ttlstore::bench
