// allkeys_adaptive: evicts the key with the lowest hit density (expected hits per unit of time).
//
// Time is counted in insertions, at 1,024 ticks per turnover of the store. A key's metadata is the
// tick of its last access and a class: its reuse count and its last reuse interval. Evicted keys
// are kept as ghosts, so that the model also observes reuses after eviction, and a reinserted key
// recovers its class.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/prefetch.hpp"
#include "eviction/eviction_policy.hpp"

namespace ttlstore::eviction {

// Estimates hit density, the expected hits per unit of time in the store, for each key class and
// age, as in LHD (Beckmann, Chen and Cidon, NSDI 2018). Ages and times are in the caller's ticks.
// Thread-safe: an observation that is lost to a concurrent update is harmless.
class HitDensityModel {
 public:
  static constexpr std::size_t kClassCount = 64;

  HitDensityModel() { rebuild(); }

  void record_reuse(std::size_t key_class, std::uint64_t age, float count = 1) {
    add_lossily(reuses_[key_class][get_age_bucket(age)], count);
  }
  // Adds `ticks` to the total time that keys of `key_class` have spent at `age`.
  void record_time(std::size_t key_class, std::uint64_t age, float ticks) {
    add_lossily(time_[key_class][get_age_bucket(age)], ticks);
  }

  // Halves all observations, so that the model adapts to a changing workload.
  void decay() {
    for (std::size_t key_class = 0; key_class < kClassCount; ++key_class) {
      for (std::atomic<float>& reuses : reuses_[key_class]) reuses = reuses / 2;
      for (std::atomic<float>& time : time_[key_class]) time = time / 2;
    }
  }

  // Recomputes the hit densities from the observations.
  void rebuild() {
    for (std::size_t key_class = 0; key_class < kClassCount; ++key_class) {
      // For a key that enters each age bucket: its hit probability and expected time there.
      std::array<float, kAgeBucketCount> hit_probability;
      std::array<float, kAgeBucketCount> lifetime;
      for (std::size_t age = 0; age < kAgeBucketCount; ++age) {
        const float width = get_min_age(age + 1) - get_min_age(age);
        // With no observations this is LRU, weighted by the reuse count in the class's top bits.
        const float prior =
            0.1F * static_cast<float>(1 + 2 * (key_class >> 3)) / (get_min_age(age) + width / 2);
        const float rate = (reuses_[key_class][age] + 2) / (time_[key_class][age] + 2 / prior);
        hit_probability[age] = -std::expm1(-rate * width);
        lifetime[age] = hit_probability[age] / rate;
      }
      // The hit density is the maximum of hits / time over all ages at which the key could be
      // evicted.
      for (std::size_t age = 0; age < kAgeBucketCount; ++age) {
        float survival = 1;
        float hits = 0;
        float time = 0;
        float best = 0;
        for (std::size_t until = age; until < kAgeBucketCount && survival > 1e-3F; ++until) {
          hits += survival * hit_probability[until];
          time += survival * lifetime[until];
          survival *= 1 - hit_probability[until];
          best = std::max(best, hits / time);
        }
        hit_density_[key_class][age].store(best, std::memory_order_relaxed);
      }
    }
  }

  [[nodiscard]] float get_hit_density(std::size_t key_class, std::uint64_t age) const {
    return hit_density_[key_class][get_age_bucket(age)].load(std::memory_order_relaxed);
  }

 private:
  static void add_lossily(std::atomic<float>& sum, float amount) {
    sum.store(sum.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }

  // The inverse of get_age_bucket(): 0, 1, 2, 3, 4, 6, 8, 12, 16 and so on.
  static float get_min_age(std::size_t bucket) {
    return static_cast<float>(bucket < 2 ? bucket : (2 + bucket % 2) << (bucket / 2 - 1));
  }

  static constexpr std::size_t kAgeBucketCount = 40;

  template <class T>
  using Table = std::array<std::array<T, kAgeBucketCount>, kClassCount>;

  // Two buckets for each doubling.
  [[nodiscard]] static std::size_t get_age_bucket(std::uint64_t age) {
    if (age < 2) return age;
    const std::size_t doublings = std::bit_width(age) - 1;
    return std::min(2 * doublings + (age >> (doublings - 1) & 1), kAgeBucketCount - 1);
  }

  Table<std::atomic<float>> reuses_{};
  Table<std::atomic<float>> time_{};
  Table<std::atomic<float>> hit_density_{};
};

class AdaptivePolicy final : public EvictionPolicy {
 public:
  // Tracks evicted keys in at most `ghost_bytes` of memory.
  AdaptivePolicy(std::uint64_t clock, std::uint64_t ghost_bytes)
      : EvictionPolicy(clock),
        max_buckets_(std::max<std::uint64_t>(ghost_bytes / sizeof(Bucket) / kPartitionCount, 1)) {}

  AccessMetadata on_insert(const HashedKey& key, Random& random) override {
    advance_clock(ghosts_[key.partition], random);
    if (ghosts_[key.partition].empty()) return make_metadata(kNew);
    for (Ghost& ghost : get_bucket(key)) {
      if (ghost.fingerprint != get_fingerprint(key)) continue;
      const Ghost found = std::exchange(ghost, {});
      model_.record_reuse(found.key_class, get_age(found));
      return make_metadata(get_class_after_reuse(found.key_class, get_age(found)));
    }
    return make_metadata(kNew);
  }

  AccessMetadata on_access(AccessMetadata metadata, Random& random) override {
    if (!is_kind(metadata, MetadataKind::adaptive)) return make_metadata(kNew);
    // Bursts of popular keys are sampled, or concurrent readers would all write one counter.
    const std::uint64_t weight =
        get_age(metadata) < kBurstTicks && get_class(metadata) >= 8 ? 64 : 1;
    if (has_evicted_.load(std::memory_order_relaxed) && random.next() % weight == 0) {
      model_.record_reuse(get_class(metadata), get_age(metadata), static_cast<float>(weight));
    }
    return make_metadata(get_class_after_reuse(get_class(metadata), get_age(metadata)));
  }

  [[nodiscard]] std::uint64_t get_rank(AccessMetadata metadata) const override {
    return get_rank_per_byte(metadata, 1);
  }

  [[nodiscard]] std::uint64_t get_rank_per_byte(AccessMetadata metadata,
                                                std::uint64_t bytes) const override {
    if (!is_kind(metadata, MetadataKind::adaptive)) return 0;
    return compute_rank(get_class(metadata), get_age(metadata), static_cast<float>(bytes));
  }

  void set_key_count(std::uint64_t key_count) override {
    key_count_.store(std::max<std::uint64_t>(key_count, 1), std::memory_order_relaxed);
  }

  // Extrapolates the sample to all keys, over the time since the last one.
  void on_sample(std::span<const AccessMetadata> sample) override {
    if (sample.empty()) return;
    const float ticks = static_cast<float>(unsampled_inserts_.exchange(0) * kTicksPerTurnover) /
                        static_cast<float>(sample.size());
    for (const AccessMetadata metadata : sample) {
      if (is_kind(metadata, MetadataKind::adaptive))
        model_.record_time(get_class(metadata), get_age(metadata), ticks);
    }
  }

  void on_evict(const HashedKey& key, AccessMetadata metadata) override {
    if (!has_evicted_) has_evicted_ = true;
    // Four ghosts per key. Resizing discards the ghosts, so it requires a change by a factor of 2.
    const std::uint64_t target_size = std::min(key_count_ / kPartitionCount + 1, max_buckets_);
    if (auto& ghosts = ghosts_[key.partition];
        ghosts.size() * 2 < target_size || ghosts.size() > target_size * 2) {
      ghosts = std::vector<Bucket>();
      ghosts.resize(target_size);
    }
    if (!is_kind(metadata, MetadataKind::adaptive)) return;
    Ghost& slot = *std::ranges::min_element(get_bucket(key), {}, [&](const Ghost& ghost) {
      return ghost.fingerprint == 0 ? 0 : compute_rank(ghost.key_class, get_age(ghost));
    });
    slot = {get_fingerprint(key) & 0xfff, metadata >> 6 >> Ghost::kDroppedBits & Ghost::kCoarseMask,
            get_class(metadata) & 63};
  }

  [[nodiscard]] bool can_rank_since(std::uint64_t start_clock) const override {
    return get_access_clock() - start_clock >= 2 * kBurstTicks;
  }

 private:
  static constexpr std::uint64_t kTicksPerTurnover = 1024;
  static constexpr std::uint64_t kTimestampMask = (1U << 24) - 1;

  // Accesses less than this many ticks apart form one burst, which does not count as a reuse.
  static constexpr std::uint64_t kBurstTicks = 31;

  // A class has the reuse count in its high 3 bits and the log-scale reuse interval in its low 3
  // bits. These two classes have a reuse count of 0.
  static constexpr std::uint32_t kNew = 0;
  static constexpr std::uint32_t kOnlyBurst = 1;

  static std::uint32_t get_class_after_reuse(std::uint32_t key_class, std::uint64_t age) {
    if (age < kBurstTicks) return key_class == kNew ? kOnlyBurst : key_class;
    const auto interval_class = static_cast<std::uint32_t>(std::bit_width(age) - 1) / 2;
    return std::min(key_class / 8 + 1, 7U) * 8 + std::min(interval_class, 7U);
  }

  struct Ghost {
    static constexpr unsigned kDroppedBits = 6;  // Low timestamp bits that are not stored.
    static constexpr std::uint32_t kCoarseMask = (1U << 14) - 1;

    std::uint32_t fingerprint : 12 = 0;  // 0 in a free slot.
    std::uint32_t timestamp : 14 = 0;
    std::uint32_t key_class : 6 = 0;
  };

  using Bucket = std::array<Ghost, 4>;

  void advance_clock(const std::vector<Bucket>& ghosts, Random& random) {
    const std::uint64_t key_count = key_count_;
    // The fraction of a tick is rounded at random, so that concurrent writers seldom store.
    if (const std::uint64_t ticks = (kTicksPerTurnover + random.next() % key_count) / key_count)
      add_ticks(ticks);
    // No time is sampled before the first eviction, so earlier reuses would bias the model.
    if (!has_evicted_) return;
    ++unsampled_inserts_;
    const float ticks = static_cast<float>(kTicksPerTurnover * kPartitionCount * ghosts.size()) /
                        static_cast<float>(key_count);
    for (const Ghost& ghost : ghosts.empty() ? Bucket() : ghosts[random.next() % ghosts.size()]) {
      if (ghost.fingerprint != 0) model_.record_time(ghost.key_class, get_age(ghost), ticks);
    }
    if (++inserts_since_rebuild_ < std::max<std::uint64_t>(256, key_count / 8)) return;
    inserts_since_decay_ += inserts_since_rebuild_.exchange(0);
    if (inserts_since_decay_ >= 16 * key_count) {
      inserts_since_decay_ = 0;
      model_.decay();
    }
    model_.rebuild();
  }

  // Orders by hit density, then by descending age.
  [[nodiscard]] std::uint64_t compute_rank(std::uint32_t key_class, std::uint64_t age,
                                           float bytes = 1) const {
    // Positive floats have the same order as their bit patterns.
    return std::uint64_t{
               std::bit_cast<std::uint32_t>(model_.get_hit_density(key_class, age) / bytes)}
               << 32 |
           (kTimestampMask - age);
  }

  [[nodiscard]] AccessMetadata make_metadata(std::uint32_t key_class) const {
    return tag_metadata(MetadataKind::adaptive, get_access_clock() << 6 | key_class);
  }
  static std::uint32_t get_class(AccessMetadata metadata) {
    return metadata % HitDensityModel::kClassCount;
  }
  [[nodiscard]] std::uint64_t get_age(AccessMetadata metadata) const {
    return (get_access_clock() - (metadata >> 6)) & kTimestampMask;
  }
  [[nodiscard]] std::uint64_t get_age(const Ghost& ghost) const {
    const std::uint64_t coarse = (get_access_clock() >> Ghost::kDroppedBits) - ghost.timestamp;
    return (coarse & Ghost::kCoarseMask) << Ghost::kDroppedBits;
  }

  static std::uint64_t mix_key_hash(const HashedKey& key) {
    return mix64(std::uint64_t{key.partition} << 32 | key.hash);
  }
  static std::uint32_t get_fingerprint(const HashedKey& key) {
    return static_cast<std::uint32_t>(mix_key_hash(key) % 0xfff + 1);
  }
  Bucket& get_bucket(const HashedKey& key) {
    std::vector<Bucket>& ghosts = ghosts_[key.partition];
    return ghosts[(mix_key_hash(key) >> 32) * ghosts.size() >> 32];
  }

  std::atomic<bool> has_evicted_ = false;
  const std::uint64_t max_buckets_;  // For each partition.
  std::array<std::vector<Bucket>, kPartitionCount> ghosts_;
  // Each insertion writes these, so they share no cache line with what reads use.
  alignas(kCacheLineBytes) std::atomic<std::uint64_t> key_count_ = 1;
  std::atomic<std::uint64_t> unsampled_inserts_ = 0;
  std::atomic<std::uint64_t> inserts_since_rebuild_ = 0;
  std::atomic<std::uint64_t> inserts_since_decay_ = 0;
  alignas(kCacheLineBytes) HitDensityModel model_;
};

}  // namespace ttlstore::eviction
