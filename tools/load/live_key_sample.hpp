#pragma once

#include <cstddef>
#include <functional>
#include <set>
#include <string_view>

#include <ttlstore/load.hpp>

#include "base/glob.hpp"

namespace ttlstore::tools::load {

// A sample of the keys whose latest entry is live, in bounded memory. It keeps the smallest hashes,
// so above kMaxSize keys it becomes empty only if about 99.9% or more are overridden.
class LiveKeySample {
 public:
  LiveKeySample(std::string_view match, TimePoint now) : glob_(match), now_(now) {}

  void add_entry(const Entry& entry) {
    if (!glob_.matches(entry.key)) return;
    const std::size_t hash = std::hash<std::string_view>()(entry.key);
    if (entry.deadline && *entry.deadline <= now_) {
      hashes_.erase(hash);
    } else if (hashes_.size() < kMaxSize || hash < *hashes_.rbegin()) {
      has_seen_live_entry_ = true;
      hashes_.insert(hash);
      if (hashes_.size() > kMaxSize) hashes_.erase(*hashes_.rbegin());
    }
  }

  // Whether there were live entries, and a later, expired entry overrides each sampled one.
  [[nodiscard]] bool is_overridden() const { return has_seen_live_entry_ && hashes_.empty(); }

 private:
  static constexpr std::size_t kMaxSize = 4096;

  Glob glob_;
  TimePoint now_;
  std::set<std::size_t> hashes_;
  bool has_seen_live_entry_ = false;
};

}  // namespace ttlstore::tools::load
