#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/mutex.hpp"
#include "compression/compression.hpp"

namespace ttlstore::cold {

// Deduplicates dictionaries in memory. On disk, each table has its own copy of those that it uses.
// Thread-safe.
class DictionaryCache {
 public:
  [[nodiscard]] std::shared_ptr<const Dictionary> intern(std::string_view bytes) {
    const ScopedLock lock(mutex_);
    std::erase_if(dictionaries_, [](const auto& known) { return known.expired(); });
    for (const auto& known : dictionaries_) {
      if (auto dictionary = known.lock(); dictionary && dictionary->get_bytes() == bytes) {
        return dictionary;
      }
    }
    auto dictionary = std::make_shared<const Dictionary>(bytes);
    dictionaries_.push_back(dictionary);
    return dictionary;
  }

 private:
  Mutex mutex_;
  std::vector<std::weak_ptr<const Dictionary>> dictionaries_ TTLSTORE_GUARDED_BY(mutex_);
};

}  // namespace ttlstore::cold
