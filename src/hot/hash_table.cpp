#include "hot/hash_table.hpp"

#include <bit>

namespace ttlstore::hot {
namespace {

constexpr std::size_t kMaxBucketBytes = 8192;

// Bounds the directory's size. Only a very large number of equal hashes reaches this depth.
constexpr std::uint32_t kMaxDepth = 22;

constexpr std::size_t kMaxClusterLength = 96;

}  // namespace

HashTable::HashTable(PagePool& pool)
    : pool_(&pool),
      slot_bits_(std::countr_zero(std::min(pool.get_page_size(), kMaxBucketBytes) / sizeof(Slot))),
      slot_mask_((std::size_t{1} << slot_bits_) - 1) {}

HashTable::Bucket HashTable::add_bucket(std::uint32_t depth) {
  const std::size_t offset = get_memory_usage() % pool_->get_page_size();
  if (offset == 0) pages_.push_back(pool_->allocate());
  auto* slots = reinterpret_cast<Slot*>(pages_.back().get() + offset);
  std::fill_n(slots, slot_mask_ + 1, Slot{});
  bucket_sizes_.push_back(0);
  return {slots, depth, static_cast<std::uint32_t>(bucket_sizes_.size() - 1)};
}

void HashTable::publish_bucket(Hash hash) {
  const Bucket& bucket = get_bucket(hash);
  prefetcher_.set_bucket(hash, bucket.depth, bucket.slots,
                         slot_bits_ + std::countr_zero(sizeof(Slot)));
}

void HashTable::insert(Slot slot) {
  if (directory_.empty()) {
    directory_.push_back(add_bucket(0));
    publish_bucket(0);
  }
  while (bucket_sizes_[get_bucket(slot.hash).id] > slot_mask_ * 13 / 16) split_bucket(slot.hash);
  const Bucket& bucket = get_bucket(slot.hash);
  Slot* const empty = &find_empty_slot(bucket, slot.hash);
  const std::size_t cluster_length =
      (empty - bucket.slots - get_home_index(bucket, slot.hash)) & slot_mask_;
  // Keys inserted in hash order, as from a scan or the cold tier, cluster at one end of a bucket.
  // One that is over half full has long clusters by chance.
  if (cluster_length >= kMaxClusterLength && bucket.depth < kMaxDepth / 2 &&
      bucket_sizes_[bucket.id] <= slot_mask_ / 2) {
    split_bucket(slot.hash);
    store_slot(slot);
  } else {
    *empty = slot;
    ++bucket_sizes_[bucket.id];
  }
  ++size_;
}

Slot& HashTable::find_empty_slot(const Bucket& bucket, Hash hash) const {
  std::size_t index = get_home_index(bucket, hash);
  while (bucket.slots[index].ref != 0) index = (index + 1) & slot_mask_;
  return bucket.slots[index];
}

void HashTable::store_slot(Slot slot) {
  const Bucket& bucket = get_bucket(slot.hash);
  find_empty_slot(bucket, slot.hash) = slot;
  ++bucket_sizes_[bucket.id];
}

void HashTable::split_bucket(Hash hash) {
  size_at_rebuild_ = SIZE_MAX;
  Bucket lower = get_bucket(hash);
  if (lower.depth == kMaxDepth) throw std::bad_alloc();
  if (lower.depth == depth_) {
    directory_.resize(2 * directory_.size());
    for (std::size_t index = directory_.size() - 1; index > 0; --index) {
      directory_[index] = directory_[index / 2];
    }
    ++depth_;
  }
  const std::vector<Slot> old_slots(lower.slots, lower.slots + slot_mask_ + 1);
  const Bucket upper = add_bucket(++lower.depth);

  const std::size_t half = std::size_t{1} << (depth_ - lower.depth);
  Bucket* first = &directory_[(hash >> (32 - depth_)) & ~(2 * half - 1)];
  std::fill_n(std::fill_n(first, half, lower), half, upper);
  publish_bucket(hash);
  publish_bucket(hash ^ (Hash{1} << (32 - lower.depth)));
  std::fill_n(lower.slots, slot_mask_ + 1, Slot{});
  bucket_sizes_[lower.id] = 0;
  for (const Slot slot : old_slots) {
    if (slot.ref != 0) store_slot(slot);
  }
}

// Backward-shift deletion, so probing needs no tombstones.
void HashTable::erase(Slot* slot) {
  const Bucket& bucket = get_bucket(slot->hash);
  std::size_t gap = slot - bucket.slots;
  for (std::size_t index = (gap + 1) & slot_mask_; bucket.slots[index].ref != 0;
       index = (index + 1) & slot_mask_) {
    const std::size_t displacement =
        (index - get_home_index(bucket, bucket.slots[index].hash)) & slot_mask_;
    if (displacement < ((index - gap) & slot_mask_)) continue;
    bucket.slots[gap] = bucket.slots[index];
    gap = index;
  }
  bucket.slots[gap] = {};
  --bucket_sizes_[bucket.id];
  --size_;
}

void HashTable::shrink_if_sparse() {
  if (bucket_sizes_.size() < 2 || size_ * sizeof(Slot) > get_memory_usage() / 8) return;
  // With hashes from one narrow range, the table stays sparse after a rebuild.
  if (size_ > size_at_rebuild_ / 2) return;
  HashTable smaller(*pool_);
  visit({}, [&](const Slot& slot) { smaller.insert(slot); });
  *this = std::move(smaller);
  size_at_rebuild_ = size_;
}

}  // namespace ttlstore::hot
