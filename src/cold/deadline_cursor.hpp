#pragma once

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "cold/table_list.hpp"

namespace ttlstore::cold {

// The position of active expiry in the expiry indexes of a partition's tables. Tables are
// immutable, so without a cursor each cycle would reread the same entries.
class DeadlineCursor {
 public:
  // Keeps the position in tables that are still listed. `tables` must outlive the next call.
  void set_tables(const TableList& tables) {
    std::vector<Run> runs;
    for (const auto& table : tables) {
      const TableMetadata& metadata = table->get_metadata();
      const std::size_t initial_size = runs.size();
      std::ranges::copy_if(runs_, std::back_inserter(runs),
                           [&](const Run& run) { return run.table_number == metadata.number; });
      if (runs.size() > initial_size) continue;
      for (std::uint64_t first = 0; first < metadata.expiry_entry_count;
           first += kExpiryEntriesPerRun) {
        runs.push_back({table.get(), metadata.number, first,
                        std::min(first + kExpiryEntriesPerRun, metadata.expiry_entry_count),
                        metadata.earliest_deadline});
      }
    }
    runs_ = std::move(runs);
    std::ranges::sort(runs_, {}, &Run::min_deadline);
  }

  // Returns a lower bound on the remaining deadlines, without reading a table.
  [[nodiscard]] UnixMillis get_next_deadline() const {
    return runs_.empty() ? kNever : runs_.front().min_deadline;
  }

  // Returns the hash of an entry that has expired at `now`. pop() then consumes that entry.
  [[nodiscard]] std::optional<Hash> peek_expired(UnixMillis now) {
    while (is_expired(get_next_deadline(), now)) {
      Run& run = runs_.front();
      if (run.page.empty()) run.page = run.table->read_expiry_entries(run.next_index);
      const ExpiryEntry entry = decode_expiry_entry(run.page);
      if (entry.deadline == run.min_deadline) return entry.hash;
      run.min_deadline = entry.deadline;
      reposition_first_run();
    }
    return std::nullopt;
  }

  // Returns the hash that is `distance` entries ahead in the first run, if its page has been read.
  [[nodiscard]] std::optional<Hash> find_later_hash(std::size_t distance) const {
    const std::size_t offset = distance * kExpiryEntryBytes;
    if (runs_.empty() || offset >= runs_.front().page.size()) return std::nullopt;
    return decode_expiry_entry(runs_.front().page.substr(offset)).hash;
  }

  void pop() {
    assert(!runs_.empty() && !runs_.front().page.empty());
    Run& run = runs_.front();
    run.page.remove_prefix(kExpiryEntryBytes);
    if (++run.next_index == run.end_index) {
      run.min_deadline = kNever;
    } else if (!run.page.empty()) {
      run.min_deadline = decode_expiry_entry(run.page).deadline;
    }
    reposition_first_run();
  }

 private:
  struct Run {
    const Table* table;
    std::uint64_t table_number;
    std::uint64_t next_index;
    std::uint64_t end_index;
    UnixMillis min_deadline;
    std::string_view page{};  // Entries from next_index on, or empty if not yet read.
  };

  // Restores the order of runs_ after the first run's min_deadline has increased.
  void reposition_first_run() {
    const auto later = std::ranges::lower_bound(runs_.begin() + 1, runs_.end(),
                                                runs_.front().min_deadline, {}, &Run::min_deadline);
    std::rotate(runs_.begin(), runs_.begin() + 1, later);
  }

  std::vector<Run> runs_;  // Earliest first.
};

}  // namespace ttlstore::cold
