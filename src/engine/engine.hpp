#pragma once

#include <memory>
#include <optional>

#include <ttlstore/stats.hpp>

#include "engine/blob_collection_cycle.hpp"
#include "engine/purge_cycle.hpp"
#include "engine/replication_role.hpp"
#include "platform/directory_watcher.hpp"

namespace ttlstore::store {

// Assembles the parts of an open store, and opens and closes it. The parts do not know of it.
class Engine : public EngineContext {
 public:
  Engine(std::unique_ptr<Directory> store_directory, Options user_options,
         const InternalOptions& internal = {});
  ~Engine();

  void close();

  // A forked child lacks the threads, mappings and locks of its parent's engine, so it neither uses
  // nor destroys that. It opens its own at the first call.
  [[nodiscard]] Engine& get_for_process() {
    return fork_detector.is_in_child() ? reopen_in_child() : *this;
  }

  // Returns that engine, or null if the child has opened none. It then never does.
  [[nodiscard]] Engine* find_for_close();

  OperationRunner runner;
  ActiveExpireCycle expire_cycle{*this, runner};
  BlobCollectionCycle collection_cycle{*this, runner};
  PurgeCycle purge_cycle{*this, runner, expire_cycle, collection_cycle};
  LimitManager limits{*this, runner};
  ReplicationRole role{*this, runner, limits, expire_cycle};

  // Owns nothing. It lets an object that may outlive the engine detect that.
  const std::shared_ptr<Engine> lifetime{this, [](Engine*) {}};

 private:
  void open_for_reading();
  void open_for_writing();
  [[nodiscard]] ipc::ProcessLock::Guard replay_log();
  void recover(const log::LogEndState& log_end, const Manifest& manifest);
  void open_write_path();
  void unregister_participant();
  [[nodiscard]] Engine& reopen_in_child();
  void release_resources() noexcept;

  Mutex close_mutex_;
  std::atomic<Engine*> reopened_ = nullptr;              // In a forked child.
  std::optional<FileDeletionWatcher> deletion_watcher_;  // Of a read-only handle.
};

// Opens the store in `directory`, repairing it first if `options` ask for that.
[[nodiscard]] std::unique_ptr<Engine> open_engine(const std::filesystem::path& directory,
                                                  Options options,
                                                  const InternalOptions& internal = {});

// Implement Store::sync() and Store::stats().
void sync_store(Engine& engine);
[[nodiscard]] Stats collect_stats(Engine& engine);

// Does one step of a background thread's work, for an engine without threads.
enum class BackgroundTask : std::uint8_t {
  sync,
  prepare_segment,
  checkpoint,
  collect_blobs,
  purge
};
void run_background_task(Engine& engine, BackgroundTask task);

}  // namespace ttlstore::store
