// The parts of the native module. native.ts declares them for TypeScript.
#pragma once

#include <thread>

#include "bindings/node/native/method_table.hpp"

namespace ttlstore::node {

// A store, and the batch that its JavaScript thread is running. It converts to what an operation
// takes, so a command goes to the batch if it is called synchronously from the body.
struct Handle {
  operator Store&() { return store; }
  operator Commands&() { return js_thread == std::this_thread::get_id() ? get_commands() : store; }

  // Only for the JavaScript thread.
  [[nodiscard]] Commands& get_commands() {
    return batch != nullptr ? static_cast<Commands&>(*batch) : store;
  }

  Store store;
  std::thread::id js_thread = std::this_thread::get_id();
  Batch* batch = nullptr;  // Only for that thread.
};

using StoreMethods = MethodTable<Handle>;

void define_commands(StoreMethods& methods);
void define_scratch_calls(Napi::Object exports);
void define_store_calls(StoreMethods& methods);
void define_get_or_compute(StoreMethods& methods);

[[nodiscard]] Limits to_limits(Napi::Value options);

}  // namespace ttlstore::node
