// The single-key commands, with Redis's semantics. Each reads one key and commits at most one
// change, through an ExclusiveKeyHandle, a SharedKeyHandle or a BatchKeyHandle.
#include <functional>

#include <ttlstore/commands.hpp>

#include "base/text.hpp"

#include "transaction/key_operations.hpp"
#include "transaction/run_command.hpp"

namespace ttlstore {
namespace {

using store::OperationType;

std::int64_t parse_integer(std::string_view text) {
  if (const std::optional<std::int64_t> number = parse_int64(text)) return *number;
  throw Error(Errc::not_an_integer, "the value is not a decimal 64-bit integer");
}

bool set_deadline(store::Engine& engine, store::Transaction* transaction, std::string_view key,
                  std::string_view command, Expiry expiry, ExpireOptions options) {
  return run_command(engine, transaction, key, command, OperationType::write, [&](auto& handle) {
    const UnixMillis requested = resolve_deadline(expiry, handle);
    const UnixMillis current = handle.get_state().deadline;
    const bool is_rejected =
        (options.nx && current != kNever) || (options.xx && current == kNever) ||
        (options.gt && requested <= current) || (options.lt && requested >= current);
    if (!handle.get_state().stored || is_rejected) return false;
    update_properties(handle, {requested, handle.get_state().attributes});
    return true;
  });
}

}  // namespace

store::Engine& Commands::engine() const {
  if (engine_ == nullptr) throw Error(Errc::closed, "this handle has been moved from");
  return transaction_ != nullptr ? *engine_ : engine_->get_for_process();
}

SetResult Commands::set(std::string_view key, std::string_view value, Expiry expiry,
                        const SetOptions& options) {
  store::check_value(value);
  const std::string attribute_bytes = Attributes::encode(options);
  const Attributes attributes(attribute_bytes);
  const bool depends_on_key = options.when != When::always || options.return_previous ||
                              expiry.kind() == Expiry::Kind::keep;
  if (value.size() >= blob::kMinValueBytes && transaction_ == nullptr && !depends_on_key) {
    set_large_value(engine(), key, value, expiry, attributes, __func__);
    return {.applied = true};
  }
  return run_command(
      engine(), transaction_, key, __func__, OperationType::write,
      [&](auto& handle) {
        const KeyProperties properties = resolve_properties(expiry, attributes, handle);
        SetResult result;
        result.applied = is_condition_met(options.when, handle);
        if (options.return_previous) result.previous = fetch_value(handle);
        if (result.applied) put_value(handle, value, properties);
        return result;
      },
      value.size(), attributes);
}

bool Commands::compare_and_set(std::string_view key, std::optional<std::string_view> expected,
                               std::string_view value, Expiry expiry) {
  store::check_value(value);
  return run_command(
      engine(), transaction_, key, __func__, OperationType::write,
      [&](auto& handle) {
        const UnixMillis deadline = resolve_deadline(expiry, handle);
        if (handle.get_state().stored != expected.has_value()) return false;
        if (expected) {
          if (handle.get_state().value_size != expected->size()) return false;
          std::string current;
          handle.read_value(current);
          if (current != *expected) return false;
        }
        put_value(handle, value, {deadline, handle.get_state().attributes});
        return true;
      },
      value.size());
}

std::int64_t Commands::increment(std::string_view key, std::int64_t amount, Expiry expiry_if_new) {
  return run_command(
      engine(), transaction_, key, __func__, OperationType::write, [&](auto& handle) {
        UnixMillis deadline = resolve_deadline(expiry_if_new, handle);
        std::int64_t sum = 0;
        if (handle.get_state().stored) {
          constexpr std::size_t kMaxIntegerChars = 20;
          std::string text;
          if (handle.get_state().value_size <= kMaxIntegerChars) handle.read_value(text);
          sum = parse_integer(text);
          deadline = handle.get_state().deadline;
        }
        if (__builtin_add_overflow(sum, amount, &sum)) {
          throw Error(Errc::overflow, "the increment would overflow a 64-bit integer");
        }
        put_value(handle, std::to_string(sum), {deadline, handle.get_state().attributes});
        return sum;
      });
}

std::optional<std::string> Commands::get(std::string_view key) {
  return run_query(engine(), transaction_, key, __func__,
                   [](auto& handle) { return fetch_value(handle); });
}

bool Commands::get_into(std::string_view key, std::string& value) {
  // The key is still needed after the value is read, so it cannot stay inside `value`.
  const bool aliased = std::less_equal()(value.c_str(), key.data()) &&
                       std::less()(key.data(), value.c_str() + value.size());
  if (aliased) return get_into(std::string(key), value);
  return run_query(engine(), transaction_, key, __func__,
                   [&](auto& handle) { return fetch_value(handle, value); });
}

std::optional<Item> Commands::get_with_deadline(std::string_view key) {
  return run_query(engine(), transaction_, key, __func__,
                   [](auto& handle) { return fetch_item(handle); });
}

std::optional<std::string> Commands::get_and_renew(std::string_view key, Expiry expiry) {
  return run_command(engine(), transaction_, key, __func__, OperationType::write,
                     [&](auto& handle) {
                       const UnixMillis deadline = resolve_deadline(expiry, handle);
                       std::optional<std::string> value = fetch_value(handle);
                       if (value)
                         update_properties(handle, {deadline, handle.get_state().attributes});
                       return value;
                     });
}

std::optional<std::string> Commands::get_and_erase(std::string_view key) {
  return run_command(engine(), transaction_, key, __func__, OperationType::user_delete,
                     [](auto& handle) {
                       std::optional<std::string> value = fetch_value(handle);
                       erase_if_stored(handle);
                       return value;
                     });
}

bool Commands::contains(std::string_view key) {
  return run_query(engine(), transaction_, key, __func__,
                   [](auto& handle) { return handle.get_state().stored; });
}

bool Commands::erase(std::string_view key) {
  return run_command(engine(), transaction_, key, __func__, OperationType::user_delete,
                     [](auto& handle) { return erase_if_stored(handle); });
}

bool Commands::expire(std::string_view key, Expiry expiry, ExpireOptions options) {
  store::check_expire_options(options);
  return set_deadline(engine(), transaction_, key, __func__, expiry, options);
}

bool Commands::persist(std::string_view key) {
  return set_deadline(engine(), transaction_, key, __func__, never, {.xx = true});
}

Ttl Commands::ttl(std::string_view key) {
  return run_query(engine(), transaction_, key, __func__, [](auto& handle) {
    const UnixMillis deadline = handle.get_state().deadline;
    if (!handle.get_state().stored) return Ttl{};
    if (deadline == kNever) return Ttl{.state = Ttl::State::no_deadline};
    const UnixMillis now =
        std::min(handle.get_context().get_time(), deadline - 1);  // It was live when looked up.
    return Ttl{Ttl::State::expires, std::chrono::milliseconds(deadline - now),
               *to_time_point(deadline)};
  });
}

}  // namespace ttlstore
