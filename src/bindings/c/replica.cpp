#include <memory>
#include <string>

#include <ttlstore/replica.hpp>

#include "bindings/c/streams.hpp"

static_assert(TTLSTORE_EVENT_STALLED == static_cast<int>(ttlstore::FollowEvent::Kind::stalled));

struct ttlstore_replica {
  ttlstore::Replica replica;
  ttlstore_store borrowed{replica.store()};
};

using namespace ttlstore;
using namespace ttlstore::c;

ttlstore_status ttlstore_replica_open(const char* directory, const ttlstore_options* options,
                                      ttlstore_replica** replica) {
  return run_catching([&] {
    ttlstore_replica*& opened = reset_output(replica, "replica");
    opened = new ttlstore_replica{
        Replica::open(require_non_null(directory, "directory"), convert_options(options))};
  });
}

ttlstore_status ttlstore_replica_close(ttlstore_replica* replica) {
  if (replica == nullptr) return TTLSTORE_OK;
  return run_catching([&] { std::unique_ptr<ttlstore_replica>(replica)->replica.store().close(); });
}

ttlstore_status ttlstore_replica_store(ttlstore_replica* replica, ttlstore_store** store) {
  return run_catching([&] {
    ttlstore_store*& output = reset_output(store, "store");
    output = &require_non_null(replica, "replica")->borrowed;
  });
}

ttlstore_status ttlstore_replica_position(ttlstore_replica* replica, ttlstore_position* position) {
  return run_catching([&] {
    *require_non_null(position, "position") =
        to_c(require_non_null(replica, "replica")->replica.position());
  });
}

ttlstore_status ttlstore_replica_follow(
    ttlstore_replica* replica, const char* source, int32_t flags,
    ttlstore_status (*on_event)(void*, int32_t, uint64_t, const char*), void* context) {
  const auto on_follow_event = [&](const FollowEvent& event) {
    if (on_event == nullptr) return;
    const std::string reason(event.reason);
    check_callback_status(
        on_event(context, static_cast<int32_t>(event.kind), event.sequence, reason.c_str()));
  };
  return run_catching([&] {
    check_flags(flags, TTLSTORE_FOLLOW_RESEED, "flags");
    const FollowOptions options{.once = (flags & TTLSTORE_FOLLOW_ONCE) != 0,
                                .reseed = (flags & TTLSTORE_FOLLOW_RESEED) != 0,
                                .on_event = on_follow_event};
    require_non_null(replica, "replica")
        ->replica.follow(require_non_null(source, "source"), options);
  });
}

void ttlstore_replica_stop(ttlstore_replica* replica) {
  if (replica != nullptr) replica->replica.stop();
}

ttlstore_status ttlstore_replica_seed(ttlstore_replica* replica, int32_t reseed,
                                      SourceFunction source, void* context) {
  return run_catching([&] {
    CallbackSource in(source, context);
    require_non_null(replica, "replica")->replica.seed(in.stream, reseed != 0);
  });
}

ttlstore_status ttlstore_replica_apply(ttlstore_replica* replica, const void* chunk, size_t size,
                                       uint64_t* applied) {
  return run_catching([&] {
    const uint64_t count =
        require_non_null(replica, "replica")->replica.apply(to_view(chunk, size, "chunk"));
    if (applied != nullptr) *applied = count;
  });
}
