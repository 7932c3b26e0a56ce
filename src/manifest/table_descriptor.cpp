#include "manifest/table_descriptor.hpp"

#include <algorithm>
#include <exception>
#include <functional>
#include <optional>
#include <string>

#include "base/serialization.hpp"

namespace ttlstore::store {
namespace {

// The part of LMDB's first meta page that LMDB does not use.
constexpr std::size_t kDescriptorOffset = 512;
constexpr std::size_t kDescriptorBytes = cold::kItemPageBytes - kDescriptorOffset;

void write_descriptor(Directory& directory, const TableDescriptor& descriptor) {
  const std::uint64_t number = descriptor.checkpoint.tables.front().number;
  std::string bytes;
  append_fields(bytes, descriptor);
  if (bytes.size() + kChecksumBytes > kDescriptorBytes) return;
  bytes.resize(kDescriptorBytes - kChecksumBytes);
  append_checksum(bytes, number);
  const std::string name = cold::make_table_name(number);
  // Opening a file that has other hard links for writing would copy all of it.
  if (directory.find_status(name).value_or(FileStatus{}).link_count > 1) return;
  if (const auto file = directory.open(name, Access::write)) file->write(kDescriptorOffset, bytes);
}

std::optional<TableDescriptor> read_descriptor(Directory& directory, std::uint64_t number) {
  const auto file = directory.open(cold::make_table_name(number), Access::read);
  const MemoryMapping contents = file ? file->map(Access::read) : MemoryMapping();
  if (contents.size() < cold::kItemPageBytes) return std::nullopt;
  const std::string copy(contents.view().substr(kDescriptorOffset, kDescriptorBytes));
  ByteReader bytes(strip_checksum(copy, number).value_or(""));
  auto descriptor = read_fields<TableDescriptor>(bytes);
  if (!bytes.is_ok() || descriptor.partition >= kPartitionCount ||
      descriptor.checkpoint.tables.empty() || !is_valid_checkpoint(descriptor.checkpoint)) {
    return std::nullopt;
  }
  return descriptor;
}

}  // namespace

void write_table_descriptors(Directory& directory, const Manifest& published,
                             const Manifest& previous) noexcept {
  for (std::size_t index = 0; index < kPartitionCount; ++index) {
    const Checkpoint& checkpoint = published.partitions[index];
    if (checkpoint.tables.empty() ||
        std::ranges::contains(previous.partitions[index].tables, checkpoint.tables.front().number,
                              &cold::TableMetadata::number)) {
      continue;
    }
    try {
      write_descriptor(directory, {published.directory_id, published.hash_seed,
                                   published.generation, index, checkpoint});
    } catch (const std::exception&) {
      // The manifest is published, and only a repair reads descriptors.
    }
  }
}

std::vector<TableDescriptor> read_table_descriptors(Directory& directory) {
  std::vector<TableDescriptor> descriptors;
  for (const auto& [number, size] : list_numbered_files(directory, cold::kTableExtension)) {
    if (auto descriptor = read_descriptor(directory, number))
      descriptors.push_back(std::move(*descriptor));
  }
  std::ranges::sort(descriptors, std::greater(), &TableDescriptor::generation);
  return descriptors;
}

}  // namespace ttlstore::store
