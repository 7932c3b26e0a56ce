#include <ttlstore/replica.hpp>

#include "platform/fork.hpp"
#include "replication/directory_source.hpp"
#include "replication/divergence.hpp"
#include "replication/follower.hpp"

namespace ttlstore {

struct Replica::State {
  explicit State(std::unique_ptr<store::Engine> opened) : store(std::move(opened)) {}

  store::Engine& get_engine() { return store::get_engine(store); }

  ForkDetector fork;
  Store store;
  CancellationEvent stop;
  replication::ReplicaApplier applier{get_engine()};
};

Replica Replica::open(const std::filesystem::path& directory, const Options& options) {
  if (options.read_only) {
    throw Error(Errc::invalid_argument, "read_only is invalid for a Replica; open it as a Store");
  }
  return Replica(store::open_engine(directory, options, {.role = Role::replica}));
}

Replica::Replica(std::unique_ptr<store::Engine> engine)
    : state_(std::make_unique<State>(std::move(engine))) {}

Replica::Replica(Replica&&) noexcept = default;

Replica& Replica::operator=(Replica&& other) noexcept {
  Replica previous(std::move(other));
  std::swap(state_, previous.state_);
  return *this;
}

Replica::~Replica() { abandon_if_forked(state_); }

Store& Replica::store() { return get_checked_state(state_).store; }

Position Replica::position() {
  return get_checked_state(state_).get_engine().role.get_info().get_position();
}

void Replica::follow(const std::filesystem::path& source, const FollowOptions& options) {
  State& state = get_checked_state(state_);
  replication::DirectorySource directory_source(source, state.stop);
  if (std::error_code ignored; std::filesystem::equivalent(
          directory_source.get_path(), state.get_engine().directory.get_path(), ignored)) {
    throw Error(Errc::invalid_argument, "the source and the target are the same directory");
  }
  state.applier.disconnect();
  replication::Follower(state.get_engine(), directory_source, options, state.stop).run();
}

void Replica::stop() noexcept {
  if (state_) state_->stop.cancel();
}

void Replica::seed(std::istream& snapshot, bool reseed) {
  replication::ReplicaApplier& applier = get_checked_state(state_).applier;
  snapshot::FrameReader frames(snapshot);
  if (!frames.get_header().for_replica) {
    throw Error(Errc::bad_input,
                "the snapshot was not taken for a replica, so it may lack expired keys that later "
                "changes need; take it with for_replica");
  }
  const store::ReplicationInfo& source = frames.get_header().replication;
  std::ignore = applier.check_resync_allowed(source, reseed);
  // check_resync_allowed() cannot distinguish a delayed or duplicated snapshot, which is a prefix
  // of the target's history, from a source that lost unsynced writes in a power loss.
  const store::ReplicationInfo target = state_->get_engine().role.get_info();
  const std::uint64_t end = source.end.sequence;
  if (!reseed && end < target.end.sequence &&
      log::find_common_sequence(source.history, end, target.history, target.end.sequence) == end) {
    replication::throw_diverged("the snapshot is older than the target");
  }
  applier.install_snapshot(source, std::bind_front(&snapshot::FrameReader::read_entries, &frames));
}

std::uint64_t Replica::apply(std::string_view chunk) {
  replication::ReplicaApplier& applier = get_checked_state(state_).applier;
  replication::Chunk decoded = replication::decode_chunk(chunk);
  return applier.apply_chunk(decoded);
}

}  // namespace ttlstore
