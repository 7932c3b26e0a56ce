#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "base/hash.hpp"

namespace ttlstore::ipc {

// The names of the files that were last created, resized or deleted, so that a process need not
// list the directory after each change by another. It is in shared memory. An entry that is
// incomplete or overwritten fails its checksum, and then the reader lists the directory.
class FileChangeLog {
 public:
  [[nodiscard]] std::uint64_t get_count() const { return count_; }

  // Returns the previous count. An empty `name` stands for an anonymous file. Does not allocate.
  std::uint64_t add_change(std::string_view name) noexcept {
    const std::uint64_t index = count_++;
    Name padded{};
    if (name.copy(padded.data(), padded.size()) < name.size()) return index;
    Entry& entry = entries_[index % entries_.size()];
    const auto words = std::bit_cast<NameWords>(padded);
    for (std::size_t word = 0; word < words.size(); ++word) entry.name[word] = words[word];
    entry.checksum = compute_checksum({padded.data(), padded.size()}, index);
    return index;
  }

  // Any file may have changed.
  void add_unknown_change() { ++count_; }

  // Returns the names of the changes from count `first` up to `end`, or nullopt if any is unknown.
  [[nodiscard]] std::optional<std::set<std::string>> list_names(std::uint64_t first,
                                                                std::uint64_t end) const {
    std::set<std::string> names;
    for (std::uint64_t index = first; index != end; ++index) {
      const Entry& entry = entries_[index % entries_.size()];
      const auto padded =
          std::bit_cast<Name>(NameWords{entry.name[0], entry.name[1], entry.name[2]});
      const std::string_view name(padded.data(), padded.size());
      if (entry.checksum != compute_checksum(name, index)) return std::nullopt;
      names.emplace(name.substr(0, name.find('\0')));
    }
    return names;
  }

 private:
  using Name = std::array<char, 24>;
  using NameWords = std::array<std::uint64_t, 3>;

  struct Entry {
    std::array<std::atomic<std::uint64_t>, 3> name;
    std::atomic<std::uint64_t> checksum;
  };

  std::atomic<std::uint64_t> count_;
  std::array<Entry, 64> entries_;
};

}  // namespace ttlstore::ipc
