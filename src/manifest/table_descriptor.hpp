// Each table stores the checkpoint in which it was first published. Repair uses these descriptors
// when the manifest is lost, or is older or newer than the tables.
#pragma once

#include <cstdint>
#include <vector>

#include "manifest/manifest.hpp"

namespace ttlstore::store {

struct TableDescriptor {
  std::uint64_t directory_id = 0;
  std::uint64_t hash_seed = 0;
  std::uint64_t generation = 0;  // Of the first manifest that listed the table.
  std::uint64_t partition = 0;
  Checkpoint checkpoint{};  // Its first table contains this descriptor.

  void serialize(auto& io) {
    io(directory_id, hash_seed, generation, partition, checkpoint, checkpoint.stats.blobs);
    checkpoint.serialize_extension(io);
  }
};

// Writes the descriptor of each table that `published` lists and `previous` does not. Descriptors
// are not synced, and a failed write leaves the table without one.
void write_table_descriptors(Directory& directory, const Manifest& published,
                             const Manifest& previous) noexcept;

// Returns the valid descriptors, in descending order of generation.
[[nodiscard]] std::vector<TableDescriptor> read_table_descriptors(Directory& directory);

}  // namespace ttlstore::store
