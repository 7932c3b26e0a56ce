#include "cold/value_compressor.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace ttlstore::cold {
namespace {

constexpr std::size_t kMinCompressibleBytes = 24;

// After this many consecutive failures, only every Nth small value is tried, until one compresses.
constexpr std::uint32_t kMaxConsecutiveFailures = 32;

std::optional<CompressedValue> try_compress(Compressor& compressor, std::string_view value) {
  const std::string_view compressed = compressor.compress(value);
  if (!has_min_savings(compressed.size(), value.size())) return std::nullopt;
  return CompressedValue{compressed, compressor.get_dictionary() != nullptr};
}

}  // namespace

ValueCompressor::ValueCompressor(DictionaryCache& cache,
                                 std::shared_ptr<const Dictionary> dictionary)
    : cache_(cache),
      small_compressor_(std::move(dictionary)),
      training_interval_(this->get_dictionary() ? 16_MiB : 0),
      bytes_to_skip_(training_interval_) {}

std::optional<CompressedValue> ValueCompressor::compress_value(std::string_view value) {
  if (value.size() < kMinCompressibleBytes) return std::nullopt;
  if (value.size() > kMaxSmallValueBytes) return compress_without_dictionary(value);
  sample_if_due(value);
  ++failure_count_;
  if (failure_count_ > kMaxConsecutiveFailures && failure_count_ % kMaxConsecutiveFailures != 0) {
    return std::nullopt;
  }
  const std::optional<CompressedValue> compressed = try_compress(small_compressor_, value);
  if (compressed) failure_count_ = 0;
  return compressed;
}

std::optional<CompressedValue> ValueCompressor::compress_without_dictionary(
    std::string_view value) {
  return try_compress(large_compressor_, value);
}

void ValueCompressor::sample_if_due(std::string_view value) {
  if (bytes_to_skip_ > 0) {
    bytes_to_skip_ -= std::min<std::uint64_t>(bytes_to_skip_, value.size());
    return;
  }
  add_sample(value);
  // The first dictionary needs fewer samples, so that a small store has one too.
  const std::size_t required_bytes = training_interval_ == 0 ? kMinSampleBytes : kMaxSampleBytes;
  if (samples_.size() >= required_bytes) train_dictionary();
}

void ValueCompressor::add_sample(std::string_view value) {
  if (value.size() < kMinCompressibleBytes) return;
  sample_sizes_.reserve(std::bit_ceil(sample_sizes_.size() + 1));  // For exception safety.
  samples_ += value;
  sample_sizes_.push_back(value.size());
}

// Adopts the new dictionary only if it outperforms the current one on held-out samples.
void ValueCompressor::train_dictionary() {
  const std::string samples = std::exchange(samples_, {});
  const std::vector<std::size_t> sizes = std::exchange(sample_sizes_, {});
  if (samples.size() < kMinSampleBytes) return;
  bytes_to_skip_ = training_interval_ = std::clamp(4 * training_interval_, 2_MiB, 256_MiB);
  const std::span training_sizes = std::span(sizes).first(sizes.size() * 7 / 8);
  const std::optional<std::string> bytes = Dictionary::train(
      samples, training_sizes, std::min(samples.size() / 16, kMaxDictionaryBytes));
  if (!bytes) return;

  const auto measure_test_bytes = [&](Compressor& compressor) {
    std::size_t offset = std::reduce(training_sizes.begin(), training_sizes.end());
    std::size_t total = 0;
    for (const std::size_t size : std::span(sizes).subspan(training_sizes.size())) {
      total += std::min(size, compressor.compress({&samples[offset], size}).size());
      offset += size;
    }
    return total;
  };
  Compressor candidate(cache_.intern(*bytes));
  if (!has_min_savings(measure_test_bytes(candidate), measure_test_bytes(small_compressor_)))
    return;
  small_compressor_ = std::move(candidate);
  failure_count_ = 0;
}

}  // namespace ttlstore::cold
