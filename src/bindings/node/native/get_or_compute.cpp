// Store::get_or_compute() with a JavaScript loader. Each call waits in a thread of its own, because
// loaders may need Node's thread pool, which waiting calls could fill.
#include <future>

#include "bindings/node/native/module.hpp"

namespace ttlstore::node {
namespace {

using Value = std::optional<std::string>;

// Work for the JavaScript thread, which receives the caller's `events` object.
using Task = std::move_only_function<void(Napi::Env, Napi::Object)>;

// `id` identifies the loader's exception in JavaScript.
struct LoaderFailure {
  std::uint64_t id;
};

// `env` is null if the environment is ending. Destroying the task then releases the waiting thread.
void run_task(Napi::Env env, Napi::Function get_events, std::nullptr_t*, Task* pointer) {
  const std::unique_ptr<Task> task(pointer);
  if (env == nullptr) return;
  try {
    (*task)(env, get_events({}).As<Napi::Object>());
  } catch (const Napi::Error&) {
    // The worker is being terminated.
  }
}

using TaskQueue = Napi::TypedThreadSafeFunction<std::nullptr_t, Task, run_task>;

// The waiting thread's side of a call.
class Computation {
 public:
  explicit Computation(TaskQueue queue) : queue_(queue) {}
  Computation(const Computation&) = delete;
  ~Computation() {
    if (!is_closed_) queue_.Release();
  }

  Value call_loader() {
    auto promise = std::make_shared<std::promise<Value>>();
    std::future<Value> result = promise->get_future();
    post([promise = std::move(promise)](Napi::Env env, Napi::Object events) {
      const Napi::Function resolve = make_function(env, [promise](Arguments arguments) {
        promise->set_value(arguments[0].IsUndefined()
                               ? Value()
                               : Value(Bytes(arguments[0], "the loader's result")));
        return arguments.Env().Undefined();
      });
      const Napi::Function reject = make_function(env, [promise](Arguments arguments) {
        promise->set_exception(
            std::make_exception_ptr(LoaderFailure{to_count(arguments[0], "id")}));
        return arguments.Env().Undefined();
      });
      events.Get("load").As<Napi::Function>()({resolve, reject});
    });
    return result.get();
  }

  // Calls `events[name]` with the result of `make_argument`.
  void emit(const char* name, auto make_argument) {
    post([name, make_argument = std::move(make_argument)](Napi::Env env,
                                                          Napi::Object events) mutable {
      events.Get(name).As<Napi::Function>()({make_argument(env)});
    });
  }

 private:
  void post(Task task) {
    if (is_closed_) return;
    auto* pointer = new Task(std::move(task));
    is_closed_ = queue_.BlockingCall(pointer) != napi_ok;
    if (is_closed_) delete pointer;
  }

  TaskQueue queue_;
  bool is_closed_ = false;
};

}  // namespace

void define_get_or_compute(StoreMethods& methods) {
  methods.define_sync("getOrCompute", [handle = methods.get_target()](Arguments arguments,
                                                                      Handle&) {
    const Napi::Value settings = arguments[3];
    auto compute = [handle, key = std::string(Bytes(arguments[0], "key")),
                    expiry = to_expiry(arguments, 1), attributes = AttributeOptions(settings),
                    stale_if_error = get_option(settings, "staleIfError").ToBoolean().Value(),
                    stale_while_revalidate =
                        get_option(settings, "staleWhileRevalidate").ToBoolean().Value()](
                       const std::unique_ptr<Computation>& computation) {
      try {
        Value value = handle->store.get_or_compute(
            key, [&] { return computation->call_loader(); }, expiry,
            ComputeOptions{attributes.metadata, attributes.tags, attributes.stale_for,
                           stale_if_error, stale_while_revalidate});
        computation->emit("resolve", [value = std::move(value)](Napi::Env env) mutable {
          return to_js(env, std::move(value));
        });
      } catch (const LoaderFailure& failure) {
        computation->emit("rethrow", [failure](Napi::Env env) { return to_js(env, failure.id); });
      } catch (...) {
        computation->emit("reject", [exception = std::current_exception()](Napi::Env env) {
          return to_error(env, exception).Value();
        });
      }
    };
    const TaskQueue queue =
        TaskQueue::New(arguments.Env(), arguments[4].As<Napi::Function>(), "ttlstore", 0, 1);
    std::thread(std::move(compute), std::make_unique<Computation>(queue)).detach();
    return arguments.Env().Undefined();
  });
}

}  // namespace ttlstore::node
