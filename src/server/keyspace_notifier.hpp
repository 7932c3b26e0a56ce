#pragma once

#include <atomic>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <ttlstore/change.hpp>

#include "base/glob.hpp"
#include "base/mutex.hpp"
#include "server/event_loop.hpp"
#include "server/session_index.hpp"

namespace ttlstore::server {

enum class Topic : std::uint8_t { channel, pattern };

// Estimates the memory of the compiled `pattern`, which is charged to each of its subscribers.
[[nodiscard]] std::size_t estimate_glob_size(std::string_view pattern);

// Sorts notify-keyspace-events flags as Redis does. Throws Errc::invalid_argument if one is
// invalid.
[[nodiscard]] std::string normalize_event_classes(std::string_view classes);

// Redis's keyspace notifications, for expired and evicted keys.
class KeyspaceNotifier {
 public:
  explicit KeyspaceNotifier(EventLoop& loop) : loop_(loop) {}

  void set_event_classes(std::string_view classes) {
    event_classes_ = normalize_event_classes(classes);
    update_enabled();
  }

  [[nodiscard]] const std::string& get_event_classes() const { return event_classes_; }

  void subscribe(Session& session, Topic topic, std::string_view name);
  void unsubscribe(Session& session, Topic topic, const std::string& name);
  void unsubscribe_all(Session& session);
  [[nodiscard]] std::size_t count_topics(Topic topic) const {
    return (topic == Topic::channel ? channels_ : patterns_).get_entries().size();
  }

  // The only thread-safe method.
  void enqueue_removal(const Change& removal);

 private:
  using Removal = std::pair<std::string, Cause>;  // The key, and why it was removed.

  void update_enabled() {
    is_enabled_ =
        !event_classes_.empty() && count_topics(Topic::channel) + count_topics(Topic::pattern) > 0;
  }

  void publish_pending();
  void publish(std::string_view channel, std::string_view message);

  EventLoop& loop_;
  std::string event_classes_;
  SessionIndex channels_;
  SessionIndex patterns_;
  std::map<std::string, Glob, std::less<>> globs_;  // One for each entry of patterns_.

  std::atomic<bool> is_enabled_ = false;
  Mutex mutex_;
  std::vector<Removal> pending_ TTLSTORE_GUARDED_BY(mutex_);
};

}  // namespace ttlstore::server
