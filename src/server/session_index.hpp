#pragma once

#include <cassert>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "server/session.hpp"

namespace ttlstore::server {

// Maps each key, channel or pattern to the sessions that watch or subscribe to it.
class SessionIndex {
 public:
  using Entries = std::map<std::string, std::set<Session*>, std::less<>>;

  [[nodiscard]] const Entries& get_entries() const { return entries_; }

  // These update `session.index_bytes`. add() requires the pair to be absent, and remove() present.
  void add(std::string_view name, Session& session) {
    entries_[std::string(name)].insert(&session);
    session.index_bytes += estimate_entry_bytes(name);
  }

  void remove(std::string_view name, Session& session) {
    session.index_bytes -= estimate_entry_bytes(name);
    const auto found = entries_.find(name);
    assert(found != entries_.end() && found->second.contains(&session));
    found->second.erase(&session);
    if (found->second.empty()) entries_.erase(found);
  }

  void for_each_session(std::string_view name, auto visitor) const {
    const auto found = entries_.find(name);
    if (found == entries_.end()) return;
    for (Session* session : found->second) visitor(*session);
  }

 private:
  // Both the index and the session store `name`.
  static std::size_t estimate_entry_bytes(std::string_view name) {
    return 2 * (name.size() + 2 * kArgumentOverhead);
  }

  Entries entries_;
};

}  // namespace ttlstore::server
