#include "server/keyspace_notifier.hpp"

#include <algorithm>

#include "server/server_context.hpp"

namespace ttlstore::server {
namespace {

constexpr std::string_view kAllEventClasses = "g$lshzxetd";
constexpr std::size_t kMaxPubSubBufferBytes = 32_MiB;  // As in Redis.

constexpr std::size_t kMaxChannelSize = std::string_view("__keyspace@0__:").size() + max_key_size;

auto& get_subscriptions(Session& session, Topic topic) {
  return topic == Topic::channel ? session.channels : session.patterns;
}

}  // namespace

std::size_t estimate_glob_size(std::string_view pattern) {
  constexpr std::size_t kBytesPerElement = 64;
  return kBytesPerElement * std::min(pattern.size(), kMaxChannelSize);
}

std::string normalize_event_classes(std::string_view classes) {
  if (classes.find_first_not_of("Ag$lshzxeKEtmdn") != std::string_view::npos) {
    throw Error(Errc::invalid_argument, "Invalid event class character. Use 'Ag$lshzxeKEtmdn'.");
  }
  const auto has_class = [&](char flag) { return classes.contains(flag); };
  const bool has_all = has_class('A') || std::ranges::all_of(kAllEventClasses, has_class);
  std::string ordered = has_all ? "A" : "";
  std::ranges::copy_if(has_all ? "KEm" : std::string(kAllEventClasses) + "nKEm",
                       std::back_inserter(ordered), has_class);
  return ordered;
}

void KeyspaceNotifier::subscribe(Session& session, Topic topic, std::string_view name) {
  if (!get_subscriptions(session, topic).emplace(name).second) return;
  (topic == Topic::channel ? channels_ : patterns_).add(name, session);
  if (topic == Topic::pattern) {
    session.index_bytes += estimate_glob_size(name);
    globs_.try_emplace(std::string(name), name, kMaxChannelSize);
  }
  update_enabled();
}

void KeyspaceNotifier::unsubscribe(Session& session, Topic topic, const std::string& name) {
  if (get_subscriptions(session, topic).erase(name) == 0) return;
  (topic == Topic::channel ? channels_ : patterns_).remove(name, session);
  if (topic == Topic::pattern) {
    session.index_bytes -= estimate_glob_size(name);
    if (!patterns_.get_entries().contains(name)) globs_.erase(name);
  }
  update_enabled();
}

void KeyspaceNotifier::unsubscribe_all(Session& session) {
  for (const Topic topic : {Topic::channel, Topic::pattern}) {
    const auto& names = get_subscriptions(session, topic);
    while (!names.empty()) unsubscribe(session, topic, std::string(*names.begin()));
  }
}

void KeyspaceNotifier::enqueue_removal(const Change& removal) {
  if (!is_enabled_) return;
  const ScopedLock lock(mutex_);
  if (pending_.empty()) loop_.post([this] { publish_pending(); });
  pending_.emplace_back(removal.key, removal.cause);
}

void KeyspaceNotifier::publish_pending() {
  std::vector<Removal> removals;
  {
    const ScopedLock lock(mutex_);
    removals.swap(pending_);
  }
  for (const auto& [key, cause] : removals) {
    const bool is_eviction = cause == Cause::evicted;
    if (!event_classes_.contains('A') && !event_classes_.contains(is_eviction ? 'e' : 'x'))
      continue;
    const std::string event = is_eviction ? "evicted" : "expired";
    if (event_classes_.contains('K')) publish("__keyspace@0__:" + key, event);
    if (event_classes_.contains('E')) publish("__keyevent@0__:" + event, key);
  }
}

void KeyspaceNotifier::publish(std::string_view channel, std::string_view message) {
  std::set<Session*> slow_subscribers;
  const auto send_message = [&](Session& session,
                                std::initializer_list<std::string_view> elements) {
    session.reply.begin_push(elements.size());
    for (const std::string_view element : elements) session.reply.write_bulk(element);
    session.wake();
    if (session.reply.get_bytes().size() > kMaxPubSubBufferBytes) slow_subscribers.insert(&session);
  };
  channels_.for_each_session(
      channel, [&](Session& session) { send_message(session, {"message", channel, message}); });
  for (const auto& [pattern, glob] : globs_) {
    if (!glob.matches(channel)) continue;
    patterns_.for_each_session(pattern, [&](Session& session) {
      send_message(session, {"pmessage", pattern, channel, message});
    });
  }
  for (Session* session : slow_subscribers) {
    session->context.clients.evict(*session, "unsent Pub/Sub messages exceed 32 MiB");
  }
}

}  // namespace ttlstore::server
