// Snapshots and loads, with I/O through the caller's callbacks.
#include <ttlstore/load.hpp>

#include "bindings/c/streams.hpp"

struct ttlstore_snapshot {
  ttlstore::Snapshot snapshot;
};

using namespace ttlstore;
using namespace ttlstore::c;

ttlstore_status ttlstore_snapshot_take(ttlstore_store* store, const char* pattern,
                                       ttlstore_snapshot** snapshot) {
  return run_catching([&] {
    ttlstore_snapshot*& taken = reset_output(snapshot, "snapshot");
    const SnapshotOptions options{.match = require_non_null(pattern, "pattern")};
    taken = new ttlstore_snapshot{Snapshot::take(get_store(store), options)};
  });
}

ttlstore_status ttlstore_snapshot_take_directory(const char* directory, const char* pattern,
                                                 ttlstore_snapshot** snapshot) {
  return run_catching([&] {
    ttlstore_snapshot*& taken = reset_output(snapshot, "snapshot");
    const SnapshotOptions options{.match = require_non_null(pattern, "pattern")};
    taken =
        new ttlstore_snapshot{Snapshot::take(require_non_null(directory, "directory"), options)};
  });
}

ttlstore_status ttlstore_snapshot_take_for_replica(const char* directory,
                                                   ttlstore_snapshot** snapshot) {
  return run_catching([&] {
    ttlstore_snapshot*& taken = reset_output(snapshot, "snapshot");
    taken = new ttlstore_snapshot{
        Snapshot::take(require_non_null(directory, "directory"), {.for_replica = true})};
  });
}

void ttlstore_snapshot_free(ttlstore_snapshot* snapshot) { delete snapshot; }

ttlstore_status ttlstore_snapshot_position(ttlstore_snapshot* snapshot,
                                           ttlstore_position* position) {
  return run_catching([&] {
    *require_non_null(position, "position") =
        to_c(require_non_null(snapshot, "snapshot")->snapshot.info().position);
  });
}

ttlstore_status ttlstore_snapshot_for_each(ttlstore_snapshot* snapshot,
                                           ttlstore_status (*visitor)(void*, const char*, size_t,
                                                                      const char*, size_t, int64_t),
                                           void* context) {
  return run_catching([&] {
    require_non_null(visitor, "visitor");
    require_non_null(snapshot, "snapshot")->snapshot.for_each([&](const Entry& entry) {
      check_callback_status(visitor(context, entry.key.data(), entry.key.size(), entry.value.data(),
                                    entry.value.size(), to_c(entry.deadline)));
    });
  });
}

ttlstore_status ttlstore_snapshot_write(ttlstore_snapshot* snapshot, SinkFunction sink,
                                        void* context) {
  return run_catching([&] {
    CallbackSink out(sink, context);
    require_non_null(snapshot, "snapshot")->snapshot.write(out.stream);
  });
}

ttlstore_status ttlstore_load(ttlstore_store* store, int32_t mode, SourceFunction source,
                              void* context, uint64_t* loaded) {
  return run_catching([&] {
    CallbackSource in(source, context);
    const LoadOptions options{to_enum(LoadMode::replace, mode, "mode")};
    const LoadResult result = load(get_store(store), in.stream, options);
    if (loaded != nullptr) *loaded = result.loaded;
  });
}
