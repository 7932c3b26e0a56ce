// The synchronous get and set, which pass small values through a buffer that JavaScript shares. A
// Buffer costs several times as much to create or to read here. They are functions of the module,
// since V8 discards optimized code that calls a function of a store once that store is collected.
#include <memory>

#include "bindings/node/native/module.hpp"
#include "platform/memory_mapping.hpp"

namespace ttlstore::node {
namespace {

constexpr std::size_t kScratchBytes = 32_KiB;  // Larger Buffers do not come from Node's pool.

// The start of the scratch buffer for a set. The value follows it.
struct ScratchHeader {
  double value_size;
  double expiry_kind;
  double expiry_time;
};

// Returns the size of a value that it has copied to `scratch`, or a Buffer for a larger one.
Napi::Value copy_value(Napi::Env env, const ValueReader& reader, std::span<char> scratch) {
  if (reader.size() <= scratch.size()) return to_js(env, reader.read(0, scratch));
  const auto buffer = Napi::Buffer<char>::New(env, reader.size());
  // The memory is often new, and one call is far cheaper than its page faults.
  prefault_for_writing({buffer.Data(), buffer.Length()});
  std::ignore = reader.read(0, {buffer.Data(), buffer.Length()});
  return buffer;
}

// Takes a handle and a key. Returns undefined on a miss, a Buffer in a batch, and otherwise the
// result of copy_value().
Napi::Value get_value(Arguments arguments, std::span<char> scratch) {
  Handle& handle = *arguments[0].As<Napi::External<Handle>>().Data();
  const Bytes key(arguments[1], "key");
  if (handle.batch != nullptr) return to_js(arguments.Env(), handle.batch->get(key));
  const std::optional<ValueReader> reader = handle.store.open_reader(key);
  if (!reader) return arguments.Env().Undefined();
  try {
    return copy_value(arguments.Env(), *reader, scratch);
  } catch (const Error& error) {
    // Unlike a reader, this records the corruption for a repair.
    if (error.code() == Errc::damaged) std::ignore = handle.store.get_view(key);
    throw;
  }
}

// Takes a handle and a key.
Napi::Value set_value(Arguments arguments, std::string_view scratch) {
  const auto& header = *std::start_lifetime_as<ScratchHeader>(scratch.data());
  arguments[0].As<Napi::External<Handle>>().Data()->get_commands().set(
      Bytes(arguments[1], "key"),
      scratch.substr(sizeof header, static_cast<std::uint32_t>(header.value_size)),
      to_expiry(static_cast<Expiry::Kind>(header.expiry_kind), header.expiry_time));
  return {};
}

}  // namespace

void define_scratch_calls(Napi::Object exports) {
  const auto buffer = Napi::Buffer<char>::New(exports.Env(), kScratchBytes);
  const std::span scratch(buffer.Data(), kScratchBytes);
  exports.Set("scratch", buffer);
  exports.Set("get", make_function(exports.Env(), [scratch](Arguments arguments) {
                return get_value(arguments, scratch);
              }));
  exports.Set("set", make_function(exports.Env(), [scratch](Arguments arguments) {
                return set_value(arguments, std::string_view(scratch));
              }));
}

}  // namespace ttlstore::node
