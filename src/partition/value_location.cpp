#include "partition/value_location.hpp"

#include "base/error.hpp"

namespace ttlstore::store {

void ValueLocation::read_value(const HashedKey& key, std::string& value) const {
  if (blob) return blob->read_all(value);
  if (record) return cold::read_value(*record, value);
  const auto check_size = [&](std::size_t actual_size, const std::filesystem::path& file) {
    if (actual_size == value_size) return;
    throw make_corruption_error(file, "a value has " + std::to_string(actual_size) +
                                          " bytes, but the log records " +
                                          std::to_string(value_size));
  };
  if (!tables) {
    value.assign(segment->read_record(address).value);
    return check_size(value.size(), segment->get_path());
  }
  const std::optional<cold::Record> found = cold::find_record(*tables, key);
  if (!found) {
    throw make_corruption_error(
        tables->empty() ? segment->get_path() : tables->front()->get_file().get_path(),
        "the log refers to a value that is missing from the partition's tables");
  }
  check_size(found->value_size, found->table->get_file().get_path());
  cold::read_value(*found, value);
}

}  // namespace ttlstore::store
