#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ttlstore/options.hpp>

#include "cold/dictionary_cache.hpp"

namespace ttlstore::cold {

struct CompressedValue {
  std::string_view bytes;  // Valid until the compressor's next call.
  bool used_dictionary;
};

// Compresses values for TableBuilder. Small values compress poorly alone, so it samples them to
// train a dictionary, and retrains at growing intervals. Not thread-safe.
class ValueCompressor {
 public:
  static constexpr std::size_t kMaxDictionaryBytes = 16_KiB;
  static constexpr std::size_t kMaxSmallValueBytes = 4_KiB;
  static constexpr std::size_t kMinSampleBytes = 64_KiB;
  static constexpr std::size_t kMaxSampleBytes = 512_KiB;

  // `dictionary` is the one in use when the store was last open, if any.
  ValueCompressor(DictionaryCache& cache, std::shared_ptr<const Dictionary> dictionary);

  // Returns nullopt if compression saves too little to justify decompressing on reads.
  [[nodiscard]] std::optional<CompressedValue> compress_value(std::string_view value);
  [[nodiscard]] std::optional<CompressedValue> compress_without_dictionary(std::string_view value);

  // To train before compress_value(): add kMinSampleBytes of samples, then call train_dictionary().
  void add_sample(std::string_view value);
  [[nodiscard]] std::size_t get_sample_size() const { return samples_.size(); }
  void train_dictionary();

  [[nodiscard]] const std::shared_ptr<const Dictionary>& get_dictionary() const {
    return small_compressor_.get_dictionary();
  }

 private:
  void sample_if_due(std::string_view value);

  DictionaryCache& cache_;
  Compressor small_compressor_;
  Compressor large_compressor_;
  std::uint32_t failure_count_ = 0;  // Consecutive small values that did not compress.
  std::uint64_t training_interval_;  // Bytes of small values between two trainings.
  std::uint64_t bytes_to_skip_;      // Until sampling resumes.
  std::string samples_;
  std::vector<std::size_t> sample_sizes_;
};

}  // namespace ttlstore::cold
