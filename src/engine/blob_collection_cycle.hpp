#pragma once

#include "engine/operation_runner.hpp"

namespace ttlstore::store {

// Runs the BlobCollector's passes as operations of the store: in the background, ahead of the
// writers, and for compact() and close().
class BlobCollectionCycle {
 public:
  BlobCollectionCycle(EngineContext& engine, OperationRunner& runner)
      : engine_(engine), runner_(runner) {}

  // `on_wake` runs on the thread before each cycle, and must not throw.
  void start(std::function<void()> on_wake);

  // Takes passes until there is nothing to do.
  void run_cycle();

  // Leaves no dead bytes in the files that exist now.
  void compact();

  // Takes one pass over a file that is marked for a purge. Returns false if none is left.
  bool purge_next_file();

 private:
  bool run_pass(BlobCollector::Goal goal);
  void delete_obsolete_files();
  [[nodiscard]] bool may_remove_keys() const {
    return engine_.internal_options.background_expiry && !engine_.write_path->is_replica;
  }

  EngineContext& engine_;
  OperationRunner& runner_;
};

}  // namespace ttlstore::store
