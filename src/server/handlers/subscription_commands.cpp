// SUBSCRIBE, PSUBSCRIBE, UNSUBSCRIBE and PUNSUBSCRIBE.
#include "server/server_context.hpp"

namespace ttlstore::server {
namespace {

void write_confirmation(Session& session, std::string_view action,
                        std::optional<std::string_view> name) {
  session.reply.begin_push(3);
  session.reply.write_bulk(action);
  session.reply.write_bulk_or_null(name);
  session.reply.write_integer(std::ssize(session.channels) + std::ssize(session.patterns));
}

template <Topic Kind>
void run_subscribe(Session& session, Command command) {
  std::uint64_t byte_count = kKeyOverhead * (command.size() - 1);
  if constexpr (Kind == Topic::pattern) {
    for (const std::string_view name : command.subspan(1)) byte_count += estimate_glob_size(name);
  }
  session.require_memory(byte_count);
  for (const std::string_view name : command.subspan(1)) {
    session.context.notifications.subscribe(session, Kind, name);
    write_confirmation(session, Kind == Topic::channel ? "subscribe" : "psubscribe", name);
  }
}

template <Topic Kind>
void run_unsubscribe(Session& session, Command command) {
  const std::string_view action = Kind == Topic::channel ? "unsubscribe" : "punsubscribe";
  std::vector<std::string> names(command.begin() + 1, command.end());
  const auto& subscribed = Kind == Topic::channel ? session.channels : session.patterns;
  if (names.empty()) names.assign(subscribed.begin(), subscribed.end());
  if (names.empty()) write_confirmation(session, action, std::nullopt);
  for (const std::string& name : names) {
    session.context.notifications.unsubscribe(session, Kind, name);
    write_confirmation(session, action, name);
  }
}

}  // namespace

constexpr CommandGroup kSubscriptionCommands = {
    {"subscribe", -2, run_subscribe<Topic::channel>, allowed_in_pubsub},
    {"psubscribe", -2, run_subscribe<Topic::pattern>, allowed_in_pubsub},
    {"unsubscribe", -1, run_unsubscribe<Topic::channel>, allowed_in_pubsub},
    {"punsubscribe", -1, run_unsubscribe<Topic::pattern>, allowed_in_pubsub},
};

}  // namespace ttlstore::server
