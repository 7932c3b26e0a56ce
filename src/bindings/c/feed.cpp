#include <ttlstore/feed.hpp>

#include "bindings/c/conversions.hpp"

struct ttlstore_feed {
  ttlstore::Feed feed;
  ttlstore_change latest{};
  ttlstore::Change source{};  // `latest` points into these two.
  std::vector<ttlstore_tag> tags{};
};

using namespace ttlstore;
using namespace ttlstore::c;

ttlstore_status ttlstore_feed_open(const char* directory, uint64_t from, ttlstore_feed** feed) {
  return run_catching([&] {
    ttlstore_feed*& opened = reset_output(feed, "feed");
    const std::optional<uint64_t> start = from == 0 ? std::nullopt : std::optional(from);
    opened = new ttlstore_feed{Feed::open(require_non_null(directory, "directory"), start)};
  });
}

ttlstore_status ttlstore_feed_open_after(const char* directory, const ttlstore_position* position,
                                         ttlstore_feed** feed) {
  return run_catching([&] {
    ttlstore_feed*& opened = reset_output(feed, "feed");
    require_non_null(position, "position");
    const Position after{position->store_id, position->sequence, position->checksum};
    opened = new ttlstore_feed{Feed::open(require_non_null(directory, "directory"), after)};
  });
}

void ttlstore_feed_free(ttlstore_feed* feed) { delete feed; }

ttlstore_status ttlstore_feed_next(ttlstore_feed* feed, const ttlstore_change** change) {
  return run_catching([&] {
    const ttlstore_change*& output = reset_output(change, "change");
    std::optional<Change> next = require_non_null(feed, "feed")->feed.next();
    if (!next) return false;
    feed->latest = to_c(feed->source = std::move(*next), feed->tags);
    output = &feed->latest;
    return true;
  });
}

ttlstore_status ttlstore_feed_next_chunk(ttlstore_feed* feed, size_t max_bytes, const char** chunk,
                                         size_t* size) {
  return run_catching([&] {
    const char*& output = reset_output(chunk, "chunk");
    *require_non_null(size, "size") = 0;
    const auto next = require_non_null(feed, "feed")->feed.next_chunk(max_bytes);
    if (!next) return false;
    output = next->data();
    *size = next->size();
    return true;
  });
}

ttlstore_status ttlstore_feed_wait(ttlstore_feed* feed, int64_t timeout_ms) {
  return run_catching([&] {
    const std::chrono::milliseconds timeout(timeout_ms < 0 ? INT64_MAX : timeout_ms);
    return require_non_null(feed, "feed")->feed.wait(timeout);
  });
}

void ttlstore_feed_interrupt(ttlstore_feed* feed) {
  if (feed != nullptr) feed->feed.interrupt();
}

ttlstore_status ttlstore_feed_position(ttlstore_feed* feed, ttlstore_position* position) {
  return run_catching([&] {
    *require_non_null(position, "position") = to_c(require_non_null(feed, "feed")->feed.position());
  });
}
