// Keys and values with other sizes and contents than RecordGenerator's.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "workloads/record_generator.hpp"
#include "workloads/value_corpus.hpp"

namespace ttlstore::bench {

enum class TtlDistribution { hours, cluster_52 };

struct DataProfile {
  std::size_t key_size = RecordGenerator::key_size;  // At least 16. Only the last 16 bytes vary.
  std::size_t value_size = RecordGenerator::value_size;
  bool is_compressible = true;
  TtlDistribution ttls = TtlDistribution::hours;
  double zipf_exponent = 0.99;

  [[nodiscard]] std::uint64_t get_data_bytes(std::uint64_t keys) const {
    return keys * (key_size + value_size);
  }

  [[nodiscard]] bool has_default_values() const {
    return value_size == RecordGenerator::value_size && is_compressible;
  }

  [[nodiscard]] std::chrono::hours get_max_ttl() const {
    return ttls == TtlDistribution::hours ? RecordGenerator::max_ttl : std::chrono::days(14);
  }
};

inline ValueCorpus make_corpus(const DataProfile& profile, std::uint64_t seed) {
  return {profile.is_compressible ? Content::json : Content::random, profile.value_size, seed,
          profile.has_default_values() ? std::size_t{1} : std::size_t{4} << 20};
}

// Like RecordGenerator, for any DataProfile.
class ProfileGenerator {
 public:
  ProfileGenerator(const DataProfile& profile, const ValueCorpus& text, std::uint64_t seed)
      : profile_(profile), text_(text), records_(seed) {
    while (long_key_.size() < profile.key_size) long_key_ += "tenant:eu-west:accounts:";
    long_key_.resize(profile.key_size);
  }

  std::string_view make_key(std::uint32_t index) {
    const std::string_view base_key = records_.make_key(index);
    if (profile_.key_size <= base_key.size())
      return base_key.substr(base_key.size() - profile_.key_size);
    std::memcpy(&long_key_[profile_.key_size - RecordGenerator::key_size], base_key.data(),
                RecordGenerator::key_size);
    return long_key_;
  }

  std::string_view make_value(std::uint32_t index, std::uint32_t version) {
    return profile_.has_default_values()
               ? records_.make_value(index, version)
               : text_.get_slice(records_.hash_version(index, version), profile_.value_size);
  }

  [[nodiscard]] std::chrono::milliseconds get_ttl(std::uint32_t index,
                                                  std::uint32_t version) const {
    if (profile_.ttls == TtlDistribution::hours) return records_.get_ttl(index, version);
    // A day, 14 days and 12 hours, in the cluster's proportions.
    const std::uint32_t percentile = index % 100;
    return std::chrono::hours(percentile < 66 ? 24 : percentile < 93 ? 14 * 24 : 12);
  }

 private:
  DataProfile profile_;
  const ValueCorpus& text_;
  RecordGenerator records_;
  std::string long_key_;
};

}  // namespace ttlstore::bench
