// Reads of part of a value, or of a value in place.
#include <ttlstore/store.hpp>

#include "transaction/key_operations.hpp"
#include "transaction/run_command.hpp"

namespace ttlstore {

// A value that needs no lock: a blob with its file pinned, or else a copy.
struct ValueReader::State {
  ForkDetector fork;
  std::optional<blob::Reader> blob;
  std::string copy;
  std::string_view view;           // For a ValueView.
  std::unique_ptr<ItemInfo> info;  // For a ValueReader.

  // Returns false on a miss.
  bool open(store::Engine& engine, store::Transaction* transaction, std::string_view key,
            std::string_view name, Stale stale = Stale::exclude) {
    return run_query(
        engine, transaction, key, name,
        [this](auto& handle) {
          handle.count_read();
          if (!handle.get_state().stored) return false;
          if (info) *info = describe_item(handle);
          blob = handle.open_blob();
          if (!blob) handle.read_value(copy);
          return true;
        },
        stale);
  }

  [[nodiscard]] std::uint64_t size() const { return blob ? blob->size() : copy.size(); }

  [[nodiscard]] std::size_t read(std::uint64_t offset, std::span<char> buffer) const {
    if (blob) return blob->read(offset, buffer);
    return offset < copy.size() ? copy.copy(buffer.data(), buffer.size(), offset) : 0;
  }
};

namespace {

// For the work after an operation has ended, with the error handling of one.
auto run_reporting(store::Engine* engine, auto work) {
  try {
    return work();
  } catch (const CorruptionError&) {
    if (engine != nullptr) engine->partitions.error_handler.notify_corruption();
    throw;
  } catch (const std::bad_alloc&) {
    throw make_out_of_memory_error();
  }
}

std::unique_ptr<ValueReader::State> make_reader_state(store::Engine& engine, bool has_info) {
  return run_reporting(&engine, [&] {
    auto state = std::make_unique<ValueReader::State>();
    if (has_info) state->info = std::make_unique<ItemInfo>();
    return state;
  });
}

}  // namespace

ValueReader::ValueReader(std::unique_ptr<State> state) : state_(std::move(state)) {}
ValueReader::ValueReader(ValueReader&&) noexcept = default;
ValueReader::~ValueReader() { abandon_if_forked(state_); }

ValueReader& ValueReader::operator=(ValueReader&& other) noexcept {
  ValueReader previous(std::move(other));
  std::swap(state_, previous.state_);
  return *this;
}

std::uint64_t ValueReader::size() const { return get_checked_state(state_).size(); }

ItemInfo ValueReader::info() const { return *get_checked_state(state_).info; }

std::size_t ValueReader::read(std::uint64_t offset, std::span<char> buffer) const {
  return run_reporting(nullptr, [&] { return get_checked_state(state_).read(offset, buffer); });
}

ValueView::ValueView(std::unique_ptr<ValueReader::State> state) : reader_(std::move(state)) {}

std::string_view ValueView::bytes() const { return get_checked_state(reader_.state_).view; }

std::optional<ValueReader> Store::open_reader(std::string_view key, Stale stale) {
  auto state = make_reader_state(engine(), true);
  if (!state->open(engine(), nullptr, key, __func__, stale)) return std::nullopt;
  return ValueReader(std::move(state));
}

std::optional<ValueView> Store::get_view(std::string_view key) {
  auto state = make_reader_state(engine(), false);
  if (!state->open(engine(), nullptr, key, __func__)) return std::nullopt;
  state->view = run_reporting(&engine(), [&]() -> std::string_view {
    return state->blob ? state->blob->get_view(state->copy) : state->copy;
  });
  return ValueView(std::move(state));
}

std::optional<std::string> Commands::get_range(std::string_view key, std::uint64_t offset,
                                               std::uint64_t length) {
  ValueReader::State value;
  if (!value.open(engine(), transaction_, key, __func__)) return std::nullopt;
  return run_reporting(&engine(), [&] {
    length = std::min(length, value.size() - std::min(offset, value.size()));
    if (length > max_value_size) store::throw_too_large("range", length, "536870912 (512 MiB)");
    std::string range(length, '\0');
    std::ignore = value.read(offset, range);
    return range;
  });
}

}  // namespace ttlstore
