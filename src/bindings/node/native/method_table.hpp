// Defines the synchronous and the asynchronous form of a method from one description.
#pragma once

#include <functional>

#include "bindings/node/native/conversions.hpp"

namespace ttlstore::node {

using Arguments = const Napi::CallbackInfo&;

// Wraps `body` as a JavaScript function that throws its C++ exceptions as errors.
Napi::Function make_function(Napi::Env env, const auto& body) {
  return Napi::Function::New(env, [body](Arguments arguments) -> Napi::Value {
    try {
      return body(arguments);
    } catch (...) {
      throw to_error(arguments.Env(), std::current_exception());
    }
  });
}

// Returns std::monostate in place of void.
auto invoke_for_value(auto& operation, auto& target) {
  if constexpr (std::is_void_v<decltype(std::invoke(operation, target))>) {
    std::invoke(operation, target);
    return std::monostate();
  } else {
    return std::invoke(operation, target);
  }
}

// Runs `work` in Node's thread pool, and settles a promise with its result.
template <class Work>
class PromiseWorker final : public Napi::AsyncWorker {
 public:
  [[nodiscard]] static Napi::Promise start(Arguments arguments, Work work) {
    auto* worker = new PromiseWorker(arguments.Env(), std::move(work));  // It deletes itself.
    for (std::size_t index = 0; index < arguments.Length(); ++index) {
      if (arguments[index].IsObject())
        worker->buffers_.push_back(Napi::Persistent(arguments[index]));
    }
    worker->Queue();
    return worker->deferred_.Promise();
  }

 private:
  PromiseWorker(Napi::Env env, Work work)
      : AsyncWorker(env, "ttlstore"), work_(std::move(work)), deferred_(env) {}

  void Execute() override {
    try {
      result_.emplace(work_());
    } catch (...) {
      exception_ = std::current_exception();
    }
  }

  void OnOK() override {
    if (result_) {
      deferred_.Resolve(to_js(Env(), std::move(*result_)));
    } else {
      deferred_.Reject(to_error(Env(), exception_).Value());
    }
  }

  Work work_;
  Napi::Promise::Deferred deferred_;
  std::vector<Napi::Reference<Napi::Value>> buffers_;  // `work_` may have views of them.
  std::optional<std::invoke_result_t<Work&>> result_;
  std::exception_ptr exception_;
};

// A JavaScript object whose functions act on one C++ object. Its member `async` has the same
// functions, each returning a promise.
template <class Target>
class MethodTable {
 public:
  MethodTable(Napi::Env env, Target target)
      : holder_(
            std::make_shared<std::shared_ptr<Target>>(std::make_shared<Target>(std::move(target)))),
        object_(Napi::Object::New(env)),
        async_object_(Napi::Object::New(env)) {
    object_.Set("async", async_object_);
  }

  // `prepare` converts the arguments, and returns an operation on the target that uses no
  // JavaScript value.
  void define(const char* name, auto prepare) {
    define_sync(name, [prepare](Arguments arguments, Target& target) {
      auto operation = prepare(arguments);
      return to_js(arguments.Env(), invoke_for_value(operation, target));
    });
    define_async(name, prepare);
  }

  void define_sync(const char* name, const auto& body) {
    object_.Set(name, make_function(object_.Env(), [holder = holder_, body](Arguments arguments) {
                  return body(arguments, *require_target(holder));
                }));
  }

  void define_async(const char* name, auto prepare) {
    async_object_.Set(
        name, make_function(object_.Env(), [holder = holder_, prepare](Arguments arguments) {
          auto work = [target = require_target(holder), operation = prepare(arguments)]() mutable {
            return invoke_for_value(operation, *target);
          };
          return PromiseWorker<decltype(work)>::start(arguments, std::move(work));
        }));
  }

  // Defines release(), which destroys the target once no asynchronous call uses it.
  void define_release() {
    object_.Set("release", Napi::Function::New(object_.Env(),
                                               [holder = holder_](Arguments) { holder->reset(); }));
  }

  [[nodiscard]] const std::shared_ptr<Target>& get_target() const { return *holder_; }
  [[nodiscard]] Napi::Object get_object() const { return object_; }

 private:
  using Holder = std::shared_ptr<std::shared_ptr<Target>>;

  [[noreturn]] static void throw_closed() { throw Error(Errc::closed, "the stream is closed"); }

  static const std::shared_ptr<Target>& require_target(const Holder& holder) {
    if (!*holder) throw_closed();
    return *holder;
  }

  Holder holder_;
  Napi::Object object_;
  Napi::Object async_object_;
};

}  // namespace ttlstore::node
