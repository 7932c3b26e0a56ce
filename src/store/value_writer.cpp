#include <ttlstore/store.hpp>

#include "engine/blob_stream.hpp"
#include "transaction/key_operations.hpp"
#include "transaction/run_command.hpp"

namespace ttlstore {

using store::OperationContext;
using store::OperationType;

struct ValueWriter::State {
  ForkDetector fork;
  std::weak_ptr<store::Engine> engine;
  std::string key;
  Expiry expiry;
  std::optional<std::uint64_t> declared_size;
  std::unique_ptr<store::BlobStream> stream;  // Null once committed or failed.

  // A failure discards the value at once, since some of its bytes may be missing.
  void run_step(auto step) {
    if (!stream) throw Error(Errc::closed, "the writer has committed or failed; open another");
    try {
      const std::shared_ptr<store::Engine> alive = engine.lock();
      if (!alive) throw Error(Errc::closed, "the store is closed");
      step(*alive);
    } catch (const std::bad_alloc&) {
      stream.reset();
      throw make_out_of_memory_error();
    } catch (...) {
      stream.reset();
      throw;
    }
  }

  [[noreturn]] void throw_size_mismatch(std::uint64_t size) const {
    throw Error(Errc::invalid_argument, "the writer was opened for " +
                                            std::to_string(declared_size.value_or(0)) +
                                            " bytes, and was given " + std::to_string(size));
  }
};

ValueWriter Store::open_writer(std::string_view key, Expiry expiry,
                               std::optional<std::uint64_t> size) {
  store::check_key(key);
  return engine().runner.run({OperationType::write}, [&](OperationContext& context) {
    store::resolve_deadline(expiry, kNever, context);  // Throws on overflow.
    store::check_write_size(size.value_or(0), engine().quota.get_limits());
    return ValueWriter(std::make_unique<ValueWriter::State>(
        ForkDetector(), engine().lifetime, std::string(key), expiry, size,
        std::make_unique<store::BlobStream>(engine(), key)));
  });
}

ValueWriter::ValueWriter(std::unique_ptr<State> state) : state_(std::move(state)) {}
ValueWriter::ValueWriter(ValueWriter&&) noexcept = default;
ValueWriter::~ValueWriter() { abandon_if_forked(state_); }

ValueWriter& ValueWriter::operator=(ValueWriter&& other) noexcept {
  ValueWriter previous(std::move(other));
  std::swap(state_, previous.state_);
  return *this;
}

void ValueWriter::write(std::string_view bytes) {
  State& state = get_checked_state(state_);
  state.run_step([&](store::Engine&) {
    const std::uint64_t size = state.stream->size() + bytes.size();
    if (size > state.declared_size.value_or(size)) state.throw_size_mismatch(size);
    state.stream->write(bytes);
  });
}

bool ValueWriter::commit(When when) { return commit(SetOptions{when}); }

bool ValueWriter::commit(const SetOptions& options) {
  return commit(options, get_checked_state(state_).expiry);
}

bool ValueWriter::commit(const SetOptions& options, Expiry expiry) {
  State& state = get_checked_state(state_);
  bool is_applied = false;
  state.run_step([&](store::Engine& engine) {
    if (options.return_previous)
      throw Error(Errc::invalid_argument, "a writer's commit cannot return the previous value");
    const std::string attributes = Attributes::encode(options);
    const std::uint64_t size = state.stream->size();
    if (size != state.declared_size.value_or(size)) state.throw_size_mismatch(size);
    const std::optional<blob::PendingBlob> blob = state.stream->finish();
    const std::string_view value = blob ? std::string_view() : state.stream->get_buffer();
    const HashedKey key = engine.partitions.hasher(state.key);
    engine.runner.run({OperationType::write, "commit", key.bytes}, [&](OperationContext& context) {
      store::ExclusiveKeyHandle handle(engine, context, key);
      if (blob) handle.set_staged_blob(*blob);
      is_applied = is_condition_met(options.when, handle);
      if (is_applied)
        put_value(handle, value, resolve_properties(expiry, Attributes(attributes), handle));
    });
  });
  state.stream.reset();
  return is_applied;
}

}  // namespace ttlstore
