#include <ttlstore/snapshot.hpp>
#include <ttlstore/store.hpp>

#include "engine/engine.hpp"
#include "platform/fork.hpp"
#include "snapshot/snapshot_scanner.hpp"

namespace ttlstore {

struct Snapshot::State {
  State(Directory& directory, SnapshotOptions options)
      : scanner(store::DiskSnapshot::open(directory), &directory, std::move(options)) {}

  ForkDetector fork;
  snapshot::SnapshotScanner scanner;
};

Snapshot Snapshot::take(const std::filesystem::path& directory, SnapshotOptions options) {
  return Snapshot(std::make_unique<State>(*open_directory(directory, false), std::move(options)));
}

Snapshot Snapshot::take(Store& store, SnapshotOptions options) {
  store::Engine& engine = store::get_engine(store);
  if (!options.clock) options.clock = engine.options.clock;
  return engine.runner.run({store::OperationType::read}, [&](store::OperationContext& context) {
    // Records any clock jump in the log metadata, which the snapshot reads.
    std::ignore = context.get_trusted_time();
    return Snapshot(std::make_unique<State>(engine.directory, std::move(options)));
  });
}

Snapshot::Snapshot(std::unique_ptr<State> state) : state_(std::move(state)) {}
Snapshot::Snapshot(Snapshot&&) noexcept = default;

Snapshot& Snapshot::operator=(Snapshot&& other) noexcept {
  Snapshot previous(std::move(other));
  std::swap(state_, previous.state_);
  return *this;
}

Snapshot::~Snapshot() { abandon_if_forked(state_); }

snapshot::SnapshotScanner& snapshot::get_scanner(Snapshot& snapshot) {
  return get_checked_state(snapshot.state_).scanner;
}

SnapshotInfo Snapshot::info() const {
  return get_checked_state(state_).scanner.get_header().get_info();
}

std::uint64_t Snapshot::size() const {
  return get_checked_state(state_).scanner.get_header().max_entry_count;
}

DumpResult Snapshot::for_each(const std::function<void(const Entry&)>& visitor) {
  return get_checked_state(state_).scanner.for_each(
      Stale::exclude,
      [&](std::string_view key, std::string_view value, const KeyProperties& properties) {
        visitor(add_properties(Entry{key, value}, properties));
      });
}

DumpResult Snapshot::write(std::ostream& out) {
  return get_checked_state(state_).scanner.write(out);
}

}  // namespace ttlstore
