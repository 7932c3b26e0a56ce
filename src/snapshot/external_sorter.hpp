#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cassert>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ttlstore/snapshot.hpp>

#include "base/prefetch.hpp"
#include "base/radix_sort.hpp"
#include "runtime/parallel_job_queue.hpp"
#include "snapshot/ingest_builder.hpp"

namespace ttlstore::snapshot {

// Distributes entries into buckets by the target store's hash. Buckets spill into one anonymous
// file, and each is small enough to sort in memory.
class ExternalSorter {
 public:
  static constexpr std::size_t kBucketsPerPartition = 16;
  static constexpr std::size_t kBucketCount = kPartitionCount * kBucketsPerPartition;

  // `directory` must outlive this object.
  ExternalSorter(Directory& directory, std::uint64_t hash_seed)
      : directory_(directory), hasher_(hash_seed) {}

  void add(std::string_view key, std::string_view value, const KeyProperties& properties) {
    assert(!file_ || spill_queue_);  // finish() has not mapped the file.
    const auto [bucket, header] = count_entry(key, value.size(), properties);
    const std::size_t size = sizeof header + header.get_prefix_size() + value.size();
    if (bucket.buffer.size() + size > kBufferBytes) spill(bucket);
    if (bucket.buffer.size() + size > bucket.buffer.capacity() && estimated_bytes_ > 1_MiB) {
      bucket.buffer.reserve(std::max(size, kBufferBytes));
    }
    bucket.buffer.append(reinterpret_cast<const char*>(&header), sizeof header);
    if (properties.attributes) bucket.buffer += properties.attributes.get_bytes();
    bucket.buffer.append(key).append(value);
    if (size > kBufferBytes) spill(bucket);
    // The next append to this bucket comes long after its buffer has left the CPU cache.
    prefetch(bucket.buffer.data() + bucket.buffer.size(), 3 * kCacheLineBytes);
  }

  // The entry gets an extent of its own. If this throws, the sorter must be discarded.
  void add_stream(std::string_view key, ValueStream& value, const KeyProperties& properties) {
    const auto [bucket, header] = count_entry(key, value.size(), properties);
    spill(bucket);
    bucket.extents.push_back(
        {file_bytes_, sizeof header + header.get_prefix_size() + value.size()});
    std::string unwritten(reinterpret_cast<const char*>(&header), sizeof header);
    unwritten.append(properties.attributes.get_bytes()).append(key);
    value.for_each_piece([&](std::string_view piece) {
      unwritten += piece;
      const std::size_t aligned_size = unwritten.size() / kExtentAlignment * kExtentAlignment;
      append_to_file(unwritten.substr(0, aligned_size));
      unwritten.erase(0, aligned_size);
    });
    append_to_file(std::move(unwritten));
  }

  // Call after the last add(). Throws if a spill failed. for_each() and build() also call it.
  void finish() {
    if (!spill_queue_) return;
    spill_queue_->finish();
    spill_queue_.reset();
    mapping_ = file_->map(Access::read);
  }

  // Call the next two after the last add(). They see only the latest entry of each key, whose bytes
  // are valid for the lifetime of this object.

  // Interleaves the hash ranges, so that a target that evicts meanwhile stays evenly distributed.
  void for_each(const RecordVisitor& visitor, const StreamVisitor& stream_visitor,
                const Progress& on_progress = {}) {
    finish();
    const auto visit_record = [&](const cold::Record& record) {
      if (record.bytes.size() <= kMaxUnsplitValueBytes) return visitor(record);
      ValueStream value = ValueStream::read_mapping(record.bytes);
      stream_visitor(record.key, value, record.get_properties());
      release_pages(record.bytes);
    };
    std::uint64_t done = 0;
    for (std::size_t step = 0; step < kBucketCount; ++step) {
      // Round-robin over the partitions, and within each a stride that is coprime with 16.
      const std::size_t partition = step % kPartitionCount;
      const std::size_t bucket = partition * kBucketsPerPartition +
                                 (step / kPartitionCount * 7 + partition) % kBucketsPerPartition;
      for_each_in_bucket(bucket, visit_record);
      done += buckets_[bucket].entry_count;
      if (on_progress) on_progress(done, entry_count_);
    }
  }

  // See build_ingest_batch().
  [[nodiscard]] BuildResult build(store::Engine& target, const store::PersistentLimits& limits,
                                  Role role, const Progress& on_progress) {
    finish();
    IngestInput input{.estimated_bytes = estimated_bytes_};
    for (std::size_t bucket = 0; bucket < kBucketCount; ++bucket) {
      input.record_counts[bucket / kBucketsPerPartition] += buckets_[bucket].entry_count;
    }
    input.read_partition = [&](std::size_t partition, const RecordVisitor& visitor,
                               const IngestInput::ProgressCounter& add_progress) {
      std::uint64_t record_count = 0;
      const std::size_t first = partition * kBucketsPerPartition;
      for (std::size_t bucket = first; bucket < first + kBucketsPerPartition; ++bucket) {
        for_each_in_bucket(bucket, std::cref(visitor));
        record_count += buckets_[bucket].entry_count;
        if (bucket % 4 == 3) add_progress(std::exchange(record_count, 0));
      }
    };
    return build_ingest_batch(input, directory_, target, limits, role, on_progress);
  }

 private:
  static constexpr std::size_t kBufferBytes = 64_KiB;
  static_assert(kBufferBytes < kMaxUnsplitValueBytes);  // So a large value is always in the file.
  static constexpr std::size_t kExtentAlignment = 4_KiB;

  // Precedes the attributes, the key and the value in a bucket.
  struct [[gnu::packed]] EntryHeader {
    std::uint64_t value_size : 48;
    std::uint64_t key_size : 24;
    std::uint64_t attribute_size : 24;
    Hash hash;
    UnixMillis deadline;

    [[nodiscard]] std::size_t get_prefix_size() const {
      return std::size_t{attribute_size} + key_size;
    }
  };

  static cold::Record decode_entry(const char* bytes) {
    EntryHeader header;
    std::memcpy(&header, bytes, sizeof header);
    const std::string_view attributes(bytes + sizeof header, header.attribute_size);
    const std::string_view key(attributes.end(), header.key_size);
    const std::size_t value_size = header.value_size;
    return {.key = key,
            .deadline = header.deadline,
            .value_size = static_cast<std::uint32_t>(std::min<std::size_t>(value_size, UINT32_MAX)),
            .bytes = {key.end(), value_size},
            .attributes = Attributes(attributes),
            .hash = header.hash};
  }

  struct Extent {
    std::uint64_t offset;
    std::uint64_t size;
  };
  struct Bucket {
    std::vector<Extent> extents;
    std::string buffer;  // Entries that are not yet in the file.
    std::uint64_t entry_count = 0;
  };

  std::pair<Bucket&, EntryHeader> count_entry(std::string_view key, std::uint64_t value_size,
                                              const KeyProperties& properties) {
    const HashedKey hashed = hasher_(key);
    Bucket& bucket = buckets_[hashed.partition * kBucketsPerPartition + (hashed.hash >> 28)];
    ++bucket.entry_count;
    ++entry_count_;
    estimated_bytes_ += cold::estimate_table_bytes(
        1, key.size() + value_size + properties.attributes.get_stored_size());
    return {bucket, EntryHeader{value_size & 0xffff'ffff'ffff, key.size() & 0xffffff,
                                properties.attributes.get_bytes().size() & 0xffffff, hashed.hash,
                                properties.deadline}};
  }

  void spill(Bucket& bucket) {
    if (bucket.buffer.empty()) return;
    bucket.extents.push_back({file_bytes_, bucket.buffer.size()});
    append_to_file(std::exchange(bucket.buffer, {}));
  }

  // Pads `data` to kExtentAlignment.
  void append_to_file(std::string data) {
    if (data.empty()) return;
    if (!file_) {
      file_ = directory_.create_anonymous();
      spill_queue_.emplace().start_consumer(
          [this, end = std::uint64_t{0}](std::string_view bytes) mutable {
            file_->write(std::exchange(end, end + round_up(bytes.size(), kExtentAlignment)), bytes);
          });
    }
    file_bytes_ += round_up(data.size(), kExtentAlignment);
    spill_queue_->push_result(std::move(data));
  }

  template <class Visitor>
  void for_each_in_bucket(std::size_t bucket, const Visitor& visitor) {
    std::vector<const char*> starts;
    std::vector<std::uint64_t> order;  // The hash above the index into `starts`.
    starts.reserve(buckets_[bucket].entry_count);
    order.reserve(buckets_[bucket].entry_count);
    const auto index_entries = [&](std::string_view bytes) {
      for (const char* next = bytes.begin(); next < bytes.end();) {
        const cold::Record record = decode_entry(next);
        order.push_back(std::uint64_t{record.hash} << 32 | starts.size());
        starts.push_back(std::exchange(next, record.bytes.end()));
      }
    };
    std::uint64_t spilled_bytes = 0;
    for (const Extent& extent : buckets_[bucket].extents) {
      index_entries(mapping_.view().substr(extent.offset, extent.size));
      spilled_bytes += extent.size;
    }
    index_entries(buckets_[bucket].buffer);
    radix_sort(order, [](std::uint64_t item) { return item >> 32; });

    const auto get_record = [&](std::size_t rank) {
      return decode_entry(starts[order[rank] & UINT32_MAX]);
    };
    for (std::size_t rank = 0; rank < order.size(); ++rank) {
      if (rank + 8 < order.size())
        prefetch(starts[order[rank + 8] & UINT32_MAX], 3 * kCacheLineBytes);
      const cold::Record record = get_record(rank);
      bool replaced = false;
      for (std::size_t later = rank + 1;
           !replaced && later < order.size() && order[later] >> 32 == record.hash; ++later) {
        replaced = get_record(later).key == record.key;
      }
      if (!replaced) visitor(record);
    }
    mapped_bytes_ += spilled_bytes;
    if (mapped_bytes_ < 16_MiB) return;
    mapped_bytes_ = 0;
    mapping_.release_pages();
  }

  Directory& directory_;
  const KeyHasher hasher_;
  std::array<Bucket, kBucketCount> buckets_;
  std::unique_ptr<File> file_;
  std::uint64_t file_bytes_ = 0;
  MemoryMapping mapping_;
  std::optional<ParallelJobQueue> spill_queue_;  // Writes `file_` until finish() maps it.
  std::atomic<std::uint64_t> mapped_bytes_ = 0;
  std::uint64_t entry_count_ = 0;
  std::uint64_t estimated_bytes_ = 0;
};

}  // namespace ttlstore::snapshot
