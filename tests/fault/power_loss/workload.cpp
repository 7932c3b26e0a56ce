#include "fault/power_loss/workload.hpp"

#include <array>
#include <sstream>

#include "recovery/integrity_check.hpp"

namespace ttlstore::test {

Workload::Workload(std::uint64_t resync_replica, Sync mode, std::uint64_t stride, CrashStats& stats)
    : seed_(resync_replica),
      mode_(mode),
      stride_(stride),
      random_(resync_replica),
      history_({.role = resync_replica % 2 == 0 ? Role::primary : Role::replica}),
      checker_(history_.get_latest().role, stats),
      disk_(random_.one_in(4) ? FileSystem::copy_on_write : FileSystem::in_place),
      source_(open_deterministic(open_directory(source_directory_.get_path(), false),
                                 {.max_memory = 1_MiB, .sync = Sync::no})) {}

std::string Workload::run() {
  disk_.on_step = [this](const std::string& step) { check_step(step, stride_); };
  std::string failure;
  try {
    run_activity({"creation", &Workload::open_store, true});
    for (int remaining = 24; remaining > 0 && checker_.get_failure().empty(); --remaining)
      run_activity(choose_activity());
    run_activity({"close", &Workload::close_store, true});
  } catch (const std::exception& error) {
    failure = std::string(activity_) + " failed with no crash: " + error.what();
  }
  disk_.on_step = nullptr;
  return checker_.get_failure().empty() ? failure : checker_.get_failure();
}

Workload::Activity Workload::choose_activity() {
  if (!primary_ && !replica_) return {"reopening", &Workload::open_store, true};
  if (needs_full_resync_) return {"full resync", &Workload::resync_replica, true};
  switch (random_.next_below(24)) {
    case 0: return {"sync", &Workload::sync_store, true};
    case 1:
    case 2: return {"background work", &Workload::run_background_task, false};
    case 3:
    case 4: return {"checkpoint", &Workload::checkpoint_store, true};
    case 5: return {"compaction", &Workload::compact_store, true};
    case 6: return {"new limits", &Workload::change_limits, false};
    case 7: return {"close", &Workload::close_store, true};
    case 8: return {"repair", &Workload::corrupt_and_repair, true};
    case 9: return {"full resync", &Workload::resync_replica, true};
    default: break;
  }
  const std::uint64_t choice = random_.next_below(14);
  if (history_.get_latest().role == Role::replica) {
    if (choice < 3) return {"promotion", &Workload::promote_replica, false};
    if (choice < 5) return {"following", &Workload::follow_source, true};
    return {"chunks", &Workload::apply_chunks, mode_ == Sync::always};
  }
  if (choice < 3) return {"load", &Workload::load_entries, true};
  if (choice < 4) return {"expiry", &Workload::expire_key, false};
  return {"appends", choice < 5 ? &Workload::append_many_writes : &Workload::append_writes, false};
}

void Workload::run_activity(const Activity& activity) {
  activity_ = activity.name;
  (this->*activity.function)();
  activity.syncs ? history_.mark_synced() : history_.acknowledge_writes();
  check_step("the next call", 1);
}

void Workload::check_step(const std::string& step, std::uint64_t stride) {
  const std::uint64_t seed = mix64(mix64(seed_) + ++step_count_);
  if (seed % stride == 0) checker_.check_crashes(disk_, history_, activity_, step, seed);
}

void Workload::open_as(Role role) {
  // With 64 KiB of memory, dirty keys soon trigger background checkpoints.
  const Options options{
      .max_memory = random_.one_in(2) ? 64_KiB : 1_MiB, .sync = mode_, .clock = clock_};
  const std::uint64_t min_total_blob_bytes = random_.pick(std::array{0_KiB, 64_KiB, unlimited});
  auto engine = open_deterministic(disk_.open(), options,
                                   {.role = role, .min_total_blob_bytes = min_total_blob_bytes});
  if (role == Role::replica) {
    replica_.emplace(std::move(engine));
  } else {
    primary_.emplace(std::move(engine));
  }
}

void Workload::close_store() {
  if (primary_ || replica_) get_store().close();
  primary_.reset();
  replica_.reset();
}

// A write that changes nothing logs nothing, and so does not wait for earlier writes to be synced.
void Workload::acknowledge_write() {
  const bool changed = history_.get_states().end()[-2] != history_.get_latest();
  mode_ == Sync::always&& changed ? history_.mark_synced() : history_.acknowledge_writes();
}

void Workload::append_writes() {
  for (std::uint64_t remaining = 1 + random_.next_below(6); remaining > 0; --remaining) {
    writes_.run_write(get_store());
    acknowledge_write();
  }
}

// Enough appends that the log switches from pwrite to its mapping, unless each is synced.
void Workload::append_many_writes() {
  for (int remaining = mode_ == Sync::always ? 3 : 24; remaining > 0; --remaining) append_writes();
}

void Workload::sync_store() {
  if (mode_ == Sync::everysec && random_.one_in(2)) {
    store::run_background_task(store::get_engine(get_store()), store::BackgroundTask::sync);
  } else {
    get_store().sync();
  }
}

void Workload::run_background_task() {
  using enum store::BackgroundTask;
  store::run_background_task(store::get_engine(get_store()),
                             random_.pick(std::array{prepare_segment, checkpoint, collect_blobs}));
}

void Workload::change_limits() {
  get_store().set_limits({.max_disk = random_.one_in(2) ? unlimited : 64_MiB,
                          .log_retention = random_.next_below(3) * 100_KiB});
}

void Workload::load_entries() {
  const std::uint64_t choice = random_.next_below(4);
  choice == 0 ? writes_.run_merging_load(get_store())
              : writes_.run_replacing_load(get_store(), choice > 1);
}

// After an interrupted repair, the next repair must give the same result as an uninterrupted one.
void Workload::corrupt_and_repair() {
  close_store();
  disk_.mark_all_synced();
  const Files files = read_files(disk_.get_path());
  const auto& [name, bytes] = random_.pick(files);
  if (name.ends_with(".log")) {
    flip_byte(disk_.get_path() / name, log::Segment::kHeaderBytes + random_.next_below(2_KiB));
  } else if (random_.one_in(2)) {
    flip_byte(disk_.get_path() / name, bytes.size() - 1 - random_.next_below(bytes.size() / 2));
  } else {
    fs::remove(disk_.get_path() / name);
  }
  disk_.mark_all_synced();
  {
    SimulatedDisk trial(disk_, SimulatedDisk::Crash::kill, 0);
    store::repair(*trial.open());
    Store repaired(open_deterministic(trial.open(), {.max_memory = 1_MiB}));
    history_ = StateHistory(StoreState::read_from(repaired));
  }
  history_.needs_repair = true;
  store::repair(*disk_.open());
  needs_full_resync_ = history_.get_latest().role == Role::replica;
}

void Workload::advance_source() {
  do {
    source_writes_.run_write(source_);
  } while (source_history_.get_latest() == source_history_.get_states().front() ||
           !random_.one_in(4));
}

void Workload::expect_source_states() {
  for (const StoreState& state : source_history_.get_states()) {
    history_.expect_state({state.values, Role::replica});
  }
  source_history_.mark_synced();
}

void Workload::resync_replica() {
  if (history_.get_latest().role == Role::primary) {
    close_store();
    open_as(Role::replica);
  }
  advance_source();
  source_history_.mark_synced();
  expect_source_states();
  std::stringstream snapshot;
  dump(source_, snapshot, {.for_replica = true});
  replica_->seed(snapshot, true);
  needs_full_resync_ = false;
}

void Workload::apply_chunks() {
  advance_source();
  expect_source_states();
  Feed feed = Feed::open(source_directory_.get_path(), replica_->position().sequence + 1);
  while (const auto chunk = feed.next_chunk(2_KiB)) replica_->apply(*chunk);
}

void Workload::follow_source() {
  advance_source();
  expect_source_states();
  replica_->follow(source_directory_.get_path(), {.once = true});
}

void Workload::promote_replica() {
  history_.expect_state({history_.get_latest().values, Role::primary});
  get_store().promote();
}

}  // namespace ttlstore::test
