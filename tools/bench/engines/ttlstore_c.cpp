// ttlstore through its C API, for comparison with the C++ API.
#include <stdexcept>
#include <utility>

#include <ttlstore/ttlstore.h>

#include "engines/engine.hpp"

namespace ttlstore::bench {
namespace {

class TtlstoreFromC final : public Engine {
 public:
  explicit TtlstoreFromC(const EngineOptions& setup) {
    ttlstore_options options;
    ttlstore_options_init(&options, sizeof options);
    options.max_memory = setup.max_memory;
    check_status(ttlstore_open(setup.directory.c_str(), &options, &store_));
  }

  ~TtlstoreFromC() override {
    ttlstore_value_free(&value_);
    ttlstore_close(store_);
  }

  void set(std::string_view key, std::string_view value, std::chrono::milliseconds ttl) override {
    check_status(ttlstore_set(store_, key.data(), key.size(), value.data(), value.size(),
                              ttlstore_after_ms(ttl.count())));
  }

  GetResult get(std::string_view key, std::string&) override {
    if (!check_status(ttlstore_get(store_, key.data(), key.size(), &value_))) return std::nullopt;
    return std::string_view(value_.data, value_.size);
  }

  void finish() override {
    if (check_status(ttlstore_background_error(store_, &value_)))
      throw std::runtime_error(value_.data);
    check_status(ttlstore_close(std::exchange(store_, nullptr)));
  }

 private:
  static bool check_status(ttlstore_status status) {
    if (status < 0) throw std::runtime_error(ttlstore_error_message());
    return status == TTLSTORE_OK;
  }

  ttlstore_store* store_ = nullptr;
  ttlstore_value value_{};
};

}  // namespace

std::unique_ptr<Engine> open_ttlstore_c(const EngineOptions& setup) {
  return std::make_unique<TtlstoreFromC>(setup);
}

}  // namespace ttlstore::bench
