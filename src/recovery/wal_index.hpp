#pragma once

#include <vector>

#include "cold/record.hpp"
#include "log/segment_index.hpp"

namespace ttlstore::store {

// An index of one partition's log records after its checkpoint. It keeps no keys or values in
// memory, so it needs about a fifth of the memory of a replay.
class WalIndex {
  struct Entry {
    Hash hash;
    bool is_corrupt;
    log::Address address;
  };

 public:
  // Call in log order, for a record in `segments`. A record with `is_corrupt` set acts as a DEL of
  // the key that it appears to contain.
  void add_record(Hash hash, log::Address address, bool is_corrupt,
                  const log::SegmentList& segments);

  // Call after the last add_record().
  void finish(const log::SegmentList& segments);

  [[nodiscard]] std::size_t size() const { return entries_.size(); }

  // May return a key twice, the newer record first.
  class Iterator final : public cold::RecordIterator {
   public:
    Iterator(const WalIndex& index, const log::SegmentList& segments);

    [[nodiscard]] const cold::Record* get_record() const override {
      return next_ <= entries_.size() ? &current_ : nullptr;
    }
    void advance() override;

   private:
    const std::vector<Entry>& entries_;
    const log::SegmentList& segments_;
    std::size_t next_ = 0;
    cold::Record current_;
  };

 private:
  [[nodiscard]] static log::Record peek_record(const Entry& change,
                                               const log::SegmentList& segments);

  std::vector<Entry> entries_;
};

}  // namespace ttlstore::store
