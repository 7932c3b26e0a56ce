#pragma once

#include <stdexcept>

#include <ttlstore/ttlstore.hpp>

#include "engines/engine.hpp"

namespace ttlstore::bench {

// ttlstore through its C++ API, with arbitrary options.
class Ttlstore final : public EvictingEngine {
 public:
  Ttlstore(const std::filesystem::path& directory, const Options& options)
      : store_(Store::open(directory, options)) {}

  void set(std::string_view key, std::string_view value, std::chrono::milliseconds ttl) override {
    store_.set(key, value, ttl);
  }

  GetResult get(std::string_view key, std::string& value) override {
    return make_result(store_.get_into(key, value), value);
  }

  void get_many(std::span<const std::string_view> keys, Values& values) override {
    values = store_.get_many(keys);
  }

  void remove_expired() override { store_.remove_expired(); }
  std::optional<std::uint64_t> size() override { return store_.size(); }
  std::optional<std::uint64_t> count_hot_keys() override { return store_.stats().hot_keys; }

  std::uint64_t count_live_bytes() override { return store_.stats().data_bytes; }

  void flush() override {
    store_.checkpoint();
    store_.sync();
  }

  void finish() override {
    const std::string error = store_.stats().background_error;
    if (!error.empty()) throw std::runtime_error(error);
    store_.close();
  }

  [[nodiscard]] Store& get_store() { return store_; }

 private:
  Store store_;
};

}  // namespace ttlstore::bench
