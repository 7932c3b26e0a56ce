#include "bindings/python/native/handle.hpp"

namespace ttlstore::python {
namespace {

struct Rollback {};

}  // namespace

Store& Handle::get_store() {
  if (!is_in_batch()) return store_;
  throw Error(Errc::invalid_argument,
              "this call is not available in a batch or transaction; make it before or after");
}

void Handle::run_batch_for(std::thread::id thread, const std::function<void()>& body) {
  store_.batch([&](Batch& batch) {
    batch_ = &batch;
    batch_thread_ = thread;
    const ScopeExit leave([this] { batch_thread_ = std::thread::id(); });
    body();
  });
}

nb::object Handle::run_batch(const nb::callable& body) {
  if (is_in_batch()) return body();
  nb::object result;
  GilRelease release(Duration::brief);
  run_batch_for(std::this_thread::get_id(), [&] { release.call_python([&] { result = body(); }); });
  return result;
}

BatchContext::~BatchContext() {
  abandon_if_forked(state_);
  end(false);
}

void BatchContext::begin() {
  if (state_) throw Error(Errc::invalid_argument, "this batch has begun; call batch() again");
  if (handle_.is_in_batch()) return;
  const GilRelease release(Duration::slow);
  auto state = std::make_unique<State>();
  std::promise<bool> has_begun;
  std::future<bool> begin_result = has_begun.get_future();
  auto hold_batch = [&handle = handle_, thread = std::this_thread::get_id(),
                     has_begun = std::move(has_begun),
                     commits = state->commits.get_future()]() mutable {
    bool is_inside = false;
    const ScopeExit report_failure([&] {
      if (!is_inside) has_begun.set_value(false);
    });
    try {
      handle.run_batch_for(thread, [&] {
        has_begun.set_value(is_inside = true);
        if (!commits.get()) throw Rollback{};
      });
    } catch (const Rollback&) {
      // The caller is already handling its own exception.
    }
  };
  state->result = std::async(std::launch::async, std::move(hold_batch));
  if (!begin_result.get()) state->result.get();
  state_ = std::move(state);
}

void BatchContext::end(bool commits) {
  if (!state_) return;
  state_->fork.check();
  const std::unique_ptr<State> state = std::move(state_);
  const GilRelease release(Duration::slow);
  state->commits.set_value(commits);
  state->result.get();
}

}  // namespace ttlstore::python
