#pragma once

#include "fault/corruption/reference_store.hpp"

namespace ttlstore::test {

// One random corruption of a reference store's files.
struct Corruption {
  enum class Kind : std::uint8_t {
    flipped_bit,
    flipped_byte,
    zeroed_sectors,
    misplaced_sectors,  // Overwritten with other sectors of the same file.
    truncated,
    extended,
    missing,
    swapped,
    foreign,  // The same file of another store.
    stale,    // An earlier version of the file, or an earlier file of the same type.
  };

  // `other_store` supplies the files for Kind::foreign.
  Corruption(const ReferenceStore& reference, const ReferenceStore& other_store,
             TestRandom& random);

  [[nodiscard]] std::string_view get_kind_name() const;
  [[nodiscard]] bool is_one_byte() const { return kind <= Kind::flipped_byte; }
  [[nodiscard]] bool is_in_place() const { return kind <= Kind::misplaced_sectors; }
  [[nodiscard]] bool affects_file(std::string_view extension) const;

  Kind kind;
  Files files;
  std::vector<std::string> corrupt_files;  // Two if they were swapped.
  std::size_t offset = 0;
};

}  // namespace ttlstore::test
