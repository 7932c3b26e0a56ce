#pragma once

#include <atomic>
#include <cstring>

#include <ttlstore/ttlstore.h>

#include "support/fixture.hpp"

namespace ttlstore::test {

inline constexpr std::int64_t kStartMs = kStartTime.time_since_epoch().count();

// Adapts a lambda to a C callback whose context is the lambda's address.
template <class Lambda, class... Arguments>
ttlstore_status call_lambda(void* lambda, Arguments... arguments) {
  return (*static_cast<Lambda*>(lambda))(arguments...);
}

inline ::testing::AssertionResult is_error(ttlstore_status status, ttlstore_status expected,
                                           std::string_view text) {
  const std::string message = ttlstore_error_message();
  if (status == expected && message.find(text) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "status " << status << ": " << message;
}

inline ::testing::AssertionResult is_invalid_argument(ttlstore_status status,
                                                      std::string_view text) {
  return is_error(status, TTLSTORE_ERROR_INVALID_ARGUMENT, text);
}

class CApiTest : public ::testing::Test {
 public:
  CApiTest() {
    ttlstore_options_init(&options, sizeof options);
    options.context = this;
    options.clock_ms = [](void* test) { return static_cast<CApiTest*>(test)->now_ms.load(); };
  }

  void SetUp() override { ASSERT_EQ(reopen(), TTLSTORE_OK); }

  ~CApiTest() override {
    ttlstore_value_free(&value);
    EXPECT_EQ(ttlstore_close(store), TTLSTORE_OK);
  }

  ttlstore_status reopen() {
    EXPECT_EQ(ttlstore_close(store), TTLSTORE_OK);
    return ttlstore_open(dir.c_str(), &options, &store);
  }

  void set_value(std::string_view key, std::string_view bytes, ttlstore_expiry expiry = {}) {
    ASSERT_EQ(ttlstore_set(store, key.data(), key.size(), bytes.data(), bytes.size(), expiry),
              TTLSTORE_OK);
  }

  [[nodiscard]] std::optional<std::string> get_output() const {
    if (value.data == nullptr) return std::nullopt;
    EXPECT_EQ(value.data[value.size], '\0');
    return std::string(value.data, value.size);
  }

  std::optional<std::string> get_value(std::string_view key) {
    const ttlstore_status status = ttlstore_get(store, key.data(), key.size(), &value);
    EXPECT_EQ(status, get_output() ? TTLSTORE_OK : TTLSTORE_UNMET);
    return get_output();
  }

  std::int64_t get_ttl_of_k() {
    std::int64_t ttl_ms = 0;
    EXPECT_EQ(ttlstore_ttl(store, "k", 1, &ttl_ms), TTLSTORE_OK);
    return ttl_ms;
  }

  ttlstore_stats get_stats() {
    ttlstore_stats result{};
    EXPECT_EQ(ttlstore_get_stats(store, &result, sizeof result), TTLSTORE_OK);
    return result;
  }

  template <class Body>
  ttlstore_status run_batch(Body body) {
    return ttlstore_batch(store, call_lambda<Body>, &body);
  }

  template <class Body>
  ttlstore_status get_or_compute(const char* key, Body loader) {
    return ttlstore_get_or_compute(store, key, std::strlen(key), call_lambda<Body>, &loader,
                                   ttlstore_after_ms(70), ttlstore_after_ms(10), &value);
  }

  ttlstore_snapshot* take_snapshot() {
    ttlstore_snapshot* snapshot = nullptr;
    EXPECT_EQ(ttlstore_snapshot_take(store, "*", &snapshot), TTLSTORE_OK);
    return snapshot;
  }

  // These two free the snapshot.
  template <class Sink>
  static ttlstore_status dump_to(ttlstore_snapshot* snapshot, Sink sink) {
    const ttlstore_status status = ttlstore_snapshot_write(snapshot, call_lambda<Sink>, &sink);
    ttlstore_snapshot_free(snapshot);
    return status;
  }

  static std::string dump_to_string(ttlstore_snapshot* snapshot) {
    std::string bytes;
    const auto sink = [&](const void* data, size_t size) {
      bytes.append(static_cast<const char*>(data), size);
      return TTLSTORE_OK;
    };
    EXPECT_EQ(dump_to(snapshot, sink), TTLSTORE_OK);
    return bytes;
  }

  // Returns a callback that supplies `bytes` 7 at a time, and then returns `at_end`.
  static auto make_source(std::string_view bytes, ttlstore_status at_end = 0) {
    return [=](void* buffer, size_t capacity, size_t* size) mutable {
      *size = bytes.copy(static_cast<char*>(buffer), std::min<size_t>(capacity, 7));
      bytes.remove_prefix(*size);
      return *size == 0 ? at_end : 0;
    };
  }

  ttlstore_status load_from(std::string_view bytes, int32_t mode, ttlstore_status at_end = 0) {
    auto source = make_source(bytes, at_end);
    return ttlstore_load(store, mode, call_lambda<decltype(source)>, &source, &count);
  }

  TempDirectory scratch;
  fs::path dir = scratch.get_path() / "store";
  std::atomic<std::int64_t> now_ms = kStartMs;
  ttlstore_options options{};
  ttlstore_store* store = nullptr;
  ttlstore_value value{};
  std::uint64_t count = 0;
};

}  // namespace ttlstore::test
