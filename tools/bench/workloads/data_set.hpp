// The keys and values of the `full` and `values` suites.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <optional>
#include <string>
#include <vector>

#include <ttlstore/ttlstore.hpp>

#include "engines/engine.hpp"
#include "workloads/record_generator.hpp"
#include "workloads/value_corpus.hpp"

namespace ttlstore::bench {

// A log-normal distribution of value sizes. With a `sigma` of 0, every size is `median`.
struct SizeDistribution {
  std::size_t median;
  double sigma = 0;
  std::size_t max = SIZE_MAX;
};

// Immutable, so threads can share it. Its values total about `total_bytes`.
class DataSet {
 public:
  DataSet(Content content, const SizeDistribution& sizes, std::uint64_t total_bytes,
          std::uint64_t seed)
      : seed_(seed),
        sizes_(draw_sizes(sizes, seed)),
        corpus_(content, std::ranges::max(sizes_), seed) {
    for (std::uint64_t bytes = 0; bytes < total_bytes;) bytes += get_value_size(key_count_++);
  }

  [[nodiscard]] std::uint64_t get_seed() const { return seed_; }
  [[nodiscard]] std::uint32_t get_key_count() const { return key_count_; }

  [[nodiscard]] std::size_t get_value_size(std::uint32_t index) const {
    return sizes_[index % size_table_length];
  }

  [[nodiscard]] std::string_view get_value(std::uint32_t index, std::uint64_t hash) const {
    return corpus_.get_slice(hash, get_value_size(index));
  }

 private:
  static constexpr std::size_t size_table_length = 1 << 16;

  static std::vector<std::uint32_t> draw_sizes(const SizeDistribution& distribution,
                                               std::uint64_t seed) {
    Random random(mix64(seed));
    std::vector<std::uint32_t> sizes(size_table_length);
    for (std::uint32_t& size : sizes) {
      // The Box-Muller transform.
      const double radius = std::sqrt(-2 * std::log(1 - random.next_fraction()));
      const double normal = radius * std::cos(2 * std::numbers::pi * random.next_fraction());
      size = static_cast<std::uint32_t>(std::clamp(
          static_cast<double>(distribution.median) * std::exp(distribution.sigma * normal), 1.0,
          static_cast<double>(distribution.max)));
    }
    return sizes;
  }

  std::uint64_t seed_;
  std::vector<std::uint32_t> sizes_;
  ValueCorpus corpus_;
  std::uint32_t key_count_ = 0;
};

// One thread's sets and verified gets of a DataSet's keys. Versions start at 1.
class DataSetClient {
 public:
  DataSetClient(Engine& engine, const DataSet& data)
      : engine_(engine), data_(data), records_(data.get_seed()) {}

  void set(std::uint32_t index, std::uint32_t version = 1) {
    engine_.set(records_.make_key(index), get_expected(index, version),
                records_.get_ttl(index, version));
  }

  // Returns false on a miss. Throws if the value is wrong.
  bool get(std::uint32_t index, std::uint32_t version = 1) {
    const std::string_view key = records_.make_key(index);
    const std::string_view expected = get_expected(index, version);
    return verify_result(key, engine_.get(key, buffer_), expected);
  }

  // Like get(), but through Store::get_view() of `store`, which must be the engine's.
  bool get_view(Store& store, std::uint32_t index, std::uint32_t version) {
    const std::string_view key = records_.make_key(index);
    const std::string_view expected = get_expected(index, version);
    const std::optional<ValueView> view = store.get_view(key);
    return view && verify_result(key, view->bytes(), expected);
  }

 private:
  [[nodiscard]] std::string_view get_expected(std::uint32_t index, std::uint32_t version) const {
    return data_.get_value(index, records_.hash_version(index, version));
  }

  // Compares one hit in 32 in full, and the others by size and both ends.
  bool verify_result(std::string_view key, GetResult read, std::string_view expected) {
    constexpr std::size_t end_size = 16;
    if (!read) return false;
    if (hit_count_++ % 32 == 0 || read->size() != expected.size() || read->size() < end_size) {
      verify_value(key, *read, expected);
    } else {
      const std::size_t tail_offset = expected.size() - end_size;
      verify_value(key, read->substr(0, end_size), expected.substr(0, end_size));
      verify_value(key, read->substr(tail_offset), expected.substr(tail_offset));
    }
    return true;
  }

  Engine& engine_;
  const DataSet& data_;
  RecordGenerator records_;
  std::string buffer_;
  std::uint64_t hit_count_ = 0;
};

}  // namespace ttlstore::bench
