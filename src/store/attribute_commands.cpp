// The single-key commands for metadata and stale keys.
#include <ttlstore/commands.hpp>

#include "transaction/run_command.hpp"

namespace ttlstore {

std::optional<Item> Commands::get_stale(std::string_view key) {
  return run_query(
      engine(), transaction_, key, __func__, [](auto& handle) { return fetch_item(handle); },
      Stale::include);
}

std::optional<ItemInfo> Commands::get_info(std::string_view key, Stale stale) {
  const auto describe = [](const auto& handle) {
    return handle.get_state().stored ? std::optional(describe_item(handle)) : std::nullopt;
  };
  return run_query(engine(), transaction_, key, __func__, describe, stale);
}

bool Commands::set_metadata(std::string_view key, std::string_view metadata, Expiry expiry) {
  // The write's cost covers these bytes, and the handle adds the key's other attributes.
  const std::string metadata_only = Attributes().replace_metadata(metadata);
  const auto update = [&](auto& handle) {
    const UnixMillis deadline = resolve_deadline(expiry, handle);
    if (!handle.get_state().stored) return false;
    const std::string bytes = handle.get_state().attributes.replace_metadata(metadata);
    const UnixMillis old_deadline = handle.get_state().deadline;
    if (deadline != old_deadline && handle.get_context().has_passed(old_deadline)) {
      handle.supersede_loads();
      handle.supersede_foreign_loads();  // The replay of an EXPIRE does not.
    }
    update_properties(handle, {deadline, Attributes(bytes)});
    return true;
  };
  return run_command(engine(), transaction_, key, __func__, store::OperationType::write, update, 0,
                     Attributes(metadata_only), Stale::include);
}

}  // namespace ttlstore
