#pragma once

#include <memory>
#include <optional>
#include <string>

#include "blob/reader.hpp"
#include "cold/table_list.hpp"
#include "log/segment.hpp"

namespace ttlstore::store {

// A value that is not in memory. Its file is pinned, so reading it needs no lock.
struct ValueLocation {
  // Throws CorruptionError if the files do not have the value.
  void read_value(const HashedKey& key, std::string& value) const;

  std::shared_ptr<const cold::TableList> tables{};  // Null if a hot entry names another file.
  std::optional<cold::Record> record{};             // Set if the key has no hot entry.
  std::shared_ptr<log::Segment> segment{};          // Has the value, unless `tables` is set.
  log::Address address = 0;                         // These two are from the hot entry.
  std::uint32_t value_size = 0;
  std::optional<blob::Reader> blob{};
};

}  // namespace ttlstore::store
