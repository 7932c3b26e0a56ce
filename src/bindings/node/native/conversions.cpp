#include "bindings/node/native/conversions.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "bindings/common/names.hpp"

namespace ttlstore::node {
namespace {

constexpr std::int64_t kMaxSafeInteger = (std::int64_t{1} << 53) - 1;

[[noreturn]] void throw_type_error(Napi::Value value, const char* parameter, const char* expected) {
  throw Napi::TypeError::New(value.Env(), std::string(parameter) + " must be " + expected);
}

std::string to_camel_case(std::string_view name) {
  std::string result;
  for (std::size_t index = 0; index < name.size(); ++index)
    result += name[index] == '_' ? static_cast<char>(name[++index] - 'a' + 'A') : name[index];
  return result;
}

}  // namespace

Bytes::Bytes(Napi::Value value, const char* parameter) {
  const napi_env env = value.Env();
  // V8 copies a short string as UTF-16 several times as fast as it encodes it as UTF-8.
  std::array<char16_t, kShortTextSize> units;
  if (napi_get_value_string_utf16(env, value, units.data(), units.size(), &size_) == napi_ok) {
    const std::span text(units.data(), size_);
    const bool is_complete = size_ + 1 < units.size();
    if (is_complete && std::ranges::fold_left(text, char16_t{}, std::bit_or<char16_t>()) < 0x80) {
      std::ranges::transform(text, short_text_.begin(),
                             [](char16_t unit) { return static_cast<char>(unit); });
      return;
    }
    long_text_ = value.As<Napi::String>().Utf8Value();
    size_ = long_text_.size();
    return;
  }
  void* data = nullptr;
  if (!value.IsBuffer() || napi_get_buffer_info(env, value, &data, &size_) != napi_ok)
    throw_type_error(value, parameter, "a string or a Uint8Array");
  view_ = static_cast<const char*>(data);
}

AttributeOptions::AttributeOptions(Napi::Value options) {
  if (options.IsUndefined()) return;
  if (const Napi::Value value = get_option(options, "when"); !value.IsUndefined())
    when = bindings::to_when(to_text(value, "when"));
  if (const Napi::Value value = get_option(options, "metadata"); !value.IsUndefined())
    metadata = Bytes(value, "metadata");
  if (const Napi::Value value = get_option(options, "tags"); !value.IsUndefined())
    tags = to_strings(value, "tags");
  if (const Napi::Value value = get_option(options, "staleFor"); !value.IsUndefined())
    stale_for = std::chrono::milliseconds(to_integer(value, "staleFor"));
}

Napi::Value get_option(Napi::Value options, const char* name) {
  return options.IsUndefined() ? options : options.As<Napi::Object>().Get(name);
}

std::string to_text(Napi::Value value, const char* parameter) {
  if (!value.IsString()) throw_type_error(value, parameter, "a string");
  std::string text = value.As<Napi::String>();
  if (text.contains('\0')) throw_type_error(value, parameter, "a string without NUL");
  return text;
}

std::vector<std::string> to_strings(Napi::Value array, const char* parameter) {
  if (!array.IsArray()) throw_type_error(array, parameter, "an array");
  const auto elements = array.As<Napi::Array>();
  const std::string element_name = std::string("each of ") + parameter;
  std::vector<std::string> strings;
  strings.reserve(elements.Length());
  for (std::uint32_t index = 0; index < elements.Length(); ++index)
    strings.emplace_back(Bytes(elements.Get(index), element_name.c_str()));
  return strings;
}

std::int64_t to_integer(Napi::Value value, const char* parameter) {
  if (value.IsBigInt()) {
    bool is_exact = false;
    const std::int64_t number = value.As<Napi::BigInt>().Int64Value(&is_exact);
    if (is_exact) return number;
  } else if (value.IsNumber()) {
    const double number = value.As<Napi::Number>();
    if (std::abs(number) <= kMaxSafeInteger && std::trunc(number) == number)
      return static_cast<std::int64_t>(number);
  }
  throw_type_error(value, parameter, "a safe integer or a 64-bit bigint");
}

std::uint64_t to_count(Napi::Value value, const char* parameter) {
  if (value.IsNumber() && value.As<Napi::Number>().DoubleValue() == HUGE_VAL) return unlimited;
  const std::int64_t count = to_integer(value, parameter);
  if (count >= 0) return count;
  throw Napi::RangeError::New(value.Env(), std::string(parameter) + " must be 0 or more");
}

Expiry to_expiry(const Napi::CallbackInfo& arguments, std::size_t index) {
  return to_expiry(static_cast<Expiry::Kind>(arguments[index].As<Napi::Number>().Uint32Value()),
                   arguments[index + 1].As<Napi::Number>().DoubleValue());
}

Stale to_stale(Napi::Value includes_stale) {
  return includes_stale.ToBoolean() ? Stale::include : Stale::exclude;
}

Napi::Error to_error(Napi::Env env, const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const Napi::Error& error) {
    return error;
  } catch (const Error& error) {
    Napi::Error result = Napi::Error::New(env, error.what());
    result.Set("code", std::string(bindings::get_error_name(error)));
    return result;
  } catch (const std::exception& error) {
    return Napi::Error::New(env, error.what());
  }
}

Napi::Value to_js(Napi::Env env, bool value) { return Napi::Boolean::New(env, value); }

Napi::Value to_js(Napi::Env env, std::uint64_t count) {
  return Napi::Number::New(env, static_cast<double>(count));
}

Napi::Value to_js(Napi::Env env, std::int64_t number) {
  if (number < -kMaxSafeInteger || number > kMaxSafeInteger) return Napi::BigInt::New(env, number);
  return Napi::Number::New(env, static_cast<double>(number));
}

Napi::Value to_js(Napi::Env env, std::monostate) { return env.Undefined(); }

Napi::Value to_js(Napi::Env env, const std::string& bytes) {
  return Napi::Buffer<char>::Copy(env, bytes.data(), bytes.size());
}

Napi::Value to_js(Napi::Env env, std::chrono::milliseconds duration) {
  return Napi::Number::New(env, static_cast<double>(duration.count()));
}

Napi::Value to_js(Napi::Env env, TimePoint time) { return to_js(env, time.time_since_epoch()); }

Napi::Value to_js(Napi::Env env, const Ttl& ttl) {
  if (ttl.state == Ttl::State::absent) return env.Undefined();
  return ttl.state == Ttl::State::expires ? to_js(env, ttl.left) : Napi::Number::New(env, HUGE_VAL);
}

Napi::Value to_js(Napi::Env env, const Item& item) {
  const Napi::Object object = Napi::Object::New(env);
  object.Set("value", to_js(env, item.value));
  object.Set("expiresAt", to_js(env, item.deadline));
  object.Set("metadata", to_js(env, item.metadata));
  return object;
}

Napi::Value to_js(Napi::Env env, const ItemInfo& info) {
  const Napi::Object object = Napi::Object::New(env);
  object.Set("valueSize", to_js(env, info.value_size));
  object.Set("expiresAt", to_js(env, info.deadline));
  object.Set("metadata", to_js(env, info.metadata));
  object.Set("tags", to_js(env, info.tags));
  object.Set("staleFor", to_js(env, info.stale_for));
  object.Set("isStale", info.is_stale);
  return object;
}

Napi::Value to_js(Napi::Env env, const ScanPage& page) {
  const Napi::Object object = Napi::Object::New(env);
  object.Set("cursor", to_js(env, page.cursor));
  object.Set("keys", to_js(env, page.keys));
  return object;
}

Napi::Value to_js(Napi::Env env, const Stats& stats) {
  const Napi::Object object = Napi::Object::New(env);
  bindings::visit_stats(stats, [&]<class T>(const char* name, T value) {
    if constexpr (std::is_same_v<T, std::string_view>) {
      object.Set(to_camel_case(name), std::string(value));
    } else {
      object.Set(to_camel_case(name), to_js(env, value));
    }
  });
  return object;
}

}  // namespace ttlstore::node
