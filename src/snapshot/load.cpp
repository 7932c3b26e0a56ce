#include <ttlstore/load.hpp>

#include "base/glob.hpp"
#include "engine/engine.hpp"
#include "engine/option_validation.hpp"
#include "platform/entropy.hpp"
#include "platform/fork.hpp"
#include "recovery/disk_snapshot.hpp"
#include "recovery/open_store.hpp"
#include "snapshot/bulk_load.hpp"
#include "snapshot/format.hpp"
#include "snapshot/scratch_store.hpp"
#include "transaction/argument_validation.hpp"

namespace ttlstore {
namespace {

// Opens `path` or its nearest existing ancestor, which is on the file system of the new store.
std::unique_ptr<Directory> open_nearest_ancestor(const std::filesystem::path& path) {
  std::error_code ignored;
  std::filesystem::path nearest = path;
  while (!std::filesystem::exists(nearest, ignored) && nearest.has_relative_path()) {
    nearest = nearest.parent_path();
  }
  return open_directory(nearest.empty() ? "." : nearest, false);
}

}  // namespace

struct Load::State {
  // Returns whether the entry matches, and so is to be added.
  [[nodiscard]] bool count_entry(std::string_view key, const KeyProperties& properties) {
    if (!glob.matches(key)) {
      ++unmatched_count;
      return false;
    }
    latest_deadline =
        std::max(latest_deadline.value_or(TimePoint::min()),
                 to_time_point(properties.get_removal_time()).value_or(TimePoint::max()));
    return true;
  }

  void add(std::string_view key, std::string_view value, const KeyProperties& properties) {
    if (count_entry(key, properties)) sorter->add(key, value, properties);
  }

  void add_stream(std::string_view key, snapshot::ValueStream& value,
                  const KeyProperties& properties) {
    if (count_entry(key, properties)) sorter->add_stream(key, value, properties);
  }

  // Each step of the input calls this, and clears `is_finished` only on success: after a failure
  // the sorter holds partial input, which must not be committed.
  void mark_finished() {
    if (!std::exchange(is_finished, true)) return;
    throw Error(Errc::invalid_argument, "the load is already committed, or its input has failed");
  }

  // Returns the limits after the commit. Throws if an evicting policy has no quota.
  [[nodiscard]] store::PersistentLimits get_limits() const {
    if (target != nullptr) return store::get_engine(*target).role.get_limits();
    return store::merge_limits(stored_limits, store::get_limits(store_options));
  }

  void check_limits() const { std::ignore = get_limits(); }

  void create_sorter() {
    sorter.emplace(
        snapshot::BoundedSorter::Target{.temp_directory = *temp_directory,
                                        .hash_seed = hash_seed,
                                        .max_memory = store_options.max_memory,
                                        .get_limits = [this] { return get_limits(); },
                                        .open_store = [this] { return open_target_for_reading(); },
                                        .clock = store_options.clock.get(),
                                        .mode = options.mode,
                                        .dry_run = options.dry_run});
  }

  // A store that the load creates takes each limit that `store_options` leaves unset from the first
  // snapshot that records limits.
  void inherit_limits(const store::PersistentLimits& source) {
    if (target_exists || std::exchange(has_inherited_limits, true)) return;
    Options& limits = store_options;
    limits.max_disk = limits.max_disk.value_or(source.max_disk);
    limits.max_keys = limits.max_keys.value_or(source.max_keys);
    const Limits inherited = store::get_limits(source);
    if (!limits.log_retention) limits.log_retention = inherited.log_retention;
    if (!limits.purge_after) limits.purge_after = inherited.purge_after;
    // An evicting policy needs a quota, so removing both quotas removes the policy too.
    if (limits.max_disk != unlimited || limits.max_keys != unlimited) {
      limits.eviction = limits.eviction.value_or(source.eviction);
    }
    if (source.has_quota() && limits.max_disk == source.max_disk) sorter->set_restoring();
  }

  // An existing store opens with its stored limits, so that new ones evict nothing early.
  [[nodiscard]] Options get_open_options() const {
    Options open_options = store_options;
    if (target_exists) store::clear_persistent_limits(open_options);
    return open_options;
  }

  // Returns null if the store does not exist yet.
  [[nodiscard]] Store* open_target_for_reading() {
    if (target != nullptr || !target_exists) return target;
    if (reader) return &*reader;
    Options open_options = get_open_options();
    if (open_options.on_repair && !options.dry_run) {
      // Only a writable open repairs the store.
      Store::open(path, open_options).close();
    }
    open_options.read_only = true;
    return &reader.emplace(Store::open(path, open_options));
  }

  // Returns the counts that commit_load() would, without writing.
  LoadResult count_dry_run() {
    Store* const existing = open_target_for_reading();
    LoadResult result;
    const UnixMillis now = sorter->read_target_time(existing);
    const bool keeps_existing = options.mode == LoadMode::keep_existing && existing != nullptr;
    const auto count = [&](const cold::Record& entry) {
      ++(is_expired(entry.get_removal_time(), now)         ? result.expired
         : keeps_existing && existing->contains(entry.key) ? result.existing
                                                           : result.loaded);
    };
    sorter->for_each(count, {}, options.on_progress);  // A dry run has no values to stream.
    sorter->add_discarded_counts(result);
    return result;
  }

  LoadResult commit_to_path() {
    reader.reset();
    Store store(store::open_engine(path, get_open_options(), {hash_seed}));
    if (store::get_engine(store).initial_manifest.hash_seed != hash_seed) {
      throw Error(Errc::locked, path.string() +
                                    " was created by another writer during the load; "
                                    "run the load again");
    }
    try {
      const auto result = commit_load(*sorter, store, store::get_limits(store_options), options);
      store.close();
      return result;
    } catch (const Error& error) {
      if (!is_quota_error(error) || target_exists) throw;
      remove_new_store(store);
      if (!sorter->is_restoring()) throw;
      throw Error(error.code(),
                  std::string(error.what()) + " (unset limits are inherited from the snapshot)");
    }
  }

  // Deletes the store only if it has no changes, so that only files created by this load are
  // removed.
  void remove_new_store(Store& store) const {
    store.close();
    const std::unique_ptr<Directory> directory = open_directory(path, false);
    if (!directory->try_lock(LockMode::exclusive) ||
        store::DiskSnapshot::open(*directory)->get_replication_info().end.sequence > 0)
      return;
    directory->remove(log::Segment::make_name(0));
    directory->remove(store::kBackupManifestName);
    directory->remove(store::kManifestName);
    if (std::error_code not_empty; directory->get_path() != temp_directory->get_path()) {
      std::filesystem::remove(path, not_empty);
    }
  }

  ForkDetector fork{};
  LoadOptions options;
  const Glob glob{options.match};
  Store* target = nullptr;  // If null, `path` and `store_options` identify the target.
  std::filesystem::path path{};
  Options store_options{};
  std::unique_ptr<Directory> temp_directory{};
  bool target_exists = true;
  std::uint64_t hash_seed = 0;
  store::PersistentLimits stored_limits{};
  bool has_inherited_limits = false;
  std::optional<Store> reader{};  // A read-only handle on `path`, until the commit.
  std::optional<snapshot::BoundedSorter> sorter{};
  std::uint64_t unmatched_count = 0;
  bool is_finished = false;
  std::optional<TimePoint> latest_deadline{};
};

Load::Load(Store& target, LoadOptions options) : state_(new State{.options = std::move(options)}) {
  store::Engine& engine = store::get_engine(target);
  engine.runner.check_ready(state_->options.dry_run ? store::OperationType::read
                                                    : store::OperationType::write);
  state_->target = &target;
  state_->store_options = {.max_memory = engine.options.max_memory};
  state_->temp_directory = engine.directory.reopen();
  state_->hash_seed = engine.initial_manifest.hash_seed;
  state_->create_sorter();
}

Load::Load(const std::filesystem::path& directory, Options store_options, LoadOptions options)
    : state_(new State{.options = std::move(options),
                       .path = directory,
                       .store_options = std::move(store_options)}) {
  State& state = *state_;
  store::validate(state.store_options);
  // Check every precondition of the load before reading its input.
  std::error_code ignored;
  const bool is_new = state.store_options.create_if_missing && !directory.empty() &&
                      !std::filesystem::exists(directory, ignored);
  state.temp_directory =
      is_new ? open_nearest_ancestor(directory) : open_directory(directory, false);
  std::optional<store::Manifest> manifest;
  if (!is_new) manifest = store::try_load_manifest(*state.temp_directory);
  // The limits of a new store are checked at its first input, which may be a snapshot with quotas.
  if (manifest) {
    state.stored_limits = manifest->limits;
    state.check_limits();
    if (manifest->role_state.role == Role::replica) {
      throw store::make_replica_error(state.temp_directory->get_path());
    }
  }
  state.target_exists = manifest.has_value();
  state.hash_seed = manifest ? manifest->hash_seed : generate_random_id();
  state.create_sorter();
}

Load::Load(Load&&) noexcept = default;

Load& Load::operator=(Load&& other) noexcept {
  Load previous(std::move(other));
  std::swap(state_, previous.state_);
  return *this;
}

Load::~Load() { abandon_if_forked(state_); }

void Load::add(const Entry& entry) {
  store::check_key(entry.key);
  store::check_value(entry.value);
  const UnixMillis deadline =
      entry.deadline ? std::max(entry.deadline->time_since_epoch().count(), 0L) : kNever;
  const std::string attributes = Attributes::encode(entry);
  get_checked_state(state_).mark_finished();
  state_->add(entry.key, entry.value, {deadline, Attributes(attributes)});
  state_->is_finished = false;
}

SnapshotInfo Load::add_snapshot(std::istream& in) {
  get_checked_state(state_).mark_finished();
  snapshot::FrameReader frames(in);
  if (frames.get_header().limits) state_->inherit_limits(*frames.get_header().limits);
  state_->check_limits();
  frames.read_entries(std::bind_front(&State::add, state_.get()),
                      std::bind_front(&State::add_stream, state_.get()));
  state_->is_finished = false;
  return frames.get_header().get_info();
}

std::optional<TimePoint> Load::get_latest_deadline() const {
  return get_checked_state(state_).latest_deadline;
}

Store Load::open_scratch() {
  const State& state = get_checked_state(state_);
  state.check_limits();
  return snapshot::open_scratch_store(
      *state.temp_directory,
      {.max_memory = state.store_options.max_memory, .clock = snapshot::make_stopped_clock()});
}

LoadResult Load::commit() {
  State& state = get_checked_state(state_);
  state.mark_finished();
  state.sorter->finish();
  state.check_limits();
  const LoadOptions& options = state.options;
  LoadResult result = options.dry_run ? state.count_dry_run()
                      : state.target  ? commit_load(*state.sorter, *state.target, {}, options)
                                      : state.commit_to_path();
  state.sorter.reset();
  state.reader.reset();
  result.unmatched = state.unmatched_count;
  return result;
}

}  // namespace ttlstore
