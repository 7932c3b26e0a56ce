// JavaScript's types for the arguments and results of the C++ API.
#pragma once

#include <array>
#include <span>
#include <variant>

#include <napi.h>

#include <ttlstore/error.hpp>
#include <ttlstore/store.hpp>

namespace ttlstore::node {

// A view of a Uint8Array, or a copy of a string as UTF-8.
class Bytes {
 public:
  Bytes(Napi::Value value, const char* parameter);

  operator std::string_view() const {
    return {view_ != nullptr     ? view_
            : long_text_.empty() ? short_text_.data()
                                 : long_text_.data(),
            size_};
  }

 private:
  static constexpr std::size_t kShortTextSize = 128;

  const char* view_ = nullptr;
  std::size_t size_ = 0;
  std::array<char, kShortTextSize> short_text_;  // Only for ASCII.
  std::string long_text_;
};

// SetOptions' attributes, with their own bytes.
struct AttributeOptions {
  explicit AttributeOptions(Napi::Value options);

  [[nodiscard]] SetOptions to_set_options() const {
    return {when, false, metadata, tags, stale_for};
  }

  When when = When::always;
  std::string metadata;
  std::vector<std::string> tags;
  std::chrono::milliseconds stale_for{};
};

// Returns undefined if `options` is.
[[nodiscard]] Napi::Value get_option(Napi::Value options, const char* name);

// Each throws a TypeError or a RangeError that names `parameter`.
[[nodiscard]] std::string to_text(Napi::Value value, const char* parameter);
[[nodiscard]] std::vector<std::string> to_strings(Napi::Value array, const char* parameter);
[[nodiscard]] std::int64_t to_integer(Napi::Value value, const char* parameter);
[[nodiscard]] std::uint64_t to_count(Napi::Value value, const char* parameter);  // Or Infinity.

[[nodiscard]] inline Expiry to_expiry(Expiry::Kind kind, double milliseconds) {
  if (kind == Expiry::Kind::never || kind == Expiry::Kind::keep) return Expiry(kind);
  using Milliseconds = std::chrono::duration<double, std::milli>;
  const Milliseconds time(milliseconds);
  return kind == Expiry::Kind::after ? Expiry(time) : std::chrono::sys_time<Milliseconds>(time);
}

// The same from the two arguments at `index`.
[[nodiscard]] Expiry to_expiry(const Napi::CallbackInfo& arguments, std::size_t index);
[[nodiscard]] Stale to_stale(Napi::Value includes_stale);

[[nodiscard]] Napi::Error to_error(Napi::Env env, const std::exception_ptr& exception);

[[nodiscard]] Napi::Value to_js(Napi::Env env, bool value);
[[nodiscard]] Napi::Value to_js(Napi::Env env, std::uint64_t count);
[[nodiscard]] Napi::Value to_js(Napi::Env env, std::int64_t number);  // A bigint if it is unsafe.
[[nodiscard]] Napi::Value to_js(Napi::Env env, std::monostate);
[[nodiscard]] Napi::Value to_js(Napi::Env env, const std::string& bytes);
[[nodiscard]] Napi::Value to_js(Napi::Env env, std::chrono::milliseconds duration);
[[nodiscard]] Napi::Value to_js(Napi::Env env, TimePoint time);
[[nodiscard]] Napi::Value to_js(Napi::Env env, const Ttl& ttl);
[[nodiscard]] Napi::Value to_js(Napi::Env env, const Item& item);
[[nodiscard]] Napi::Value to_js(Napi::Env env, const ItemInfo& info);
[[nodiscard]] Napi::Value to_js(Napi::Env env, const ScanPage& page);
[[nodiscard]] Napi::Value to_js(Napi::Env env, const Stats& stats);
[[nodiscard]] Napi::Value to_js(Napi::Env env, ValueReader reader);
[[nodiscard]] Napi::Value to_js(Napi::Env env, ValueWriter writer);

template <class T>
[[nodiscard]] Napi::Value to_js(Napi::Env env, std::optional<T> value) {
  return value ? to_js(env, std::move(*value)) : env.Undefined();
}

template <class T>
[[nodiscard]] Napi::Value to_js(Napi::Env env, std::vector<T> values) {
  const Napi::Array array = Napi::Array::New(env, values.size());
  for (std::uint32_t index = 0; index < values.size(); ++index)
    array.Set(index, to_js(env, std::move(values[index])));
  return array;
}

}  // namespace ttlstore::node
