// The commands that read and change a key's attributes.
#include "base/attributes.hpp"
#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "cli/write_target.hpp"
#include "common/json.hpp"
#include "common/streams.hpp"

namespace ttlstore::tools::cli {

ExitStatus run_info(CommandLine& line) {
  ReadSource source(line);
  KeyArgument key(line);
  StaleArgument stale(line);
  line.parse();

  const std::optional<ItemInfo> info = source.open().get_info(key.get_bytes(), stale.get_mode());
  if (!info) return key.log_absent();
  print_line(
      JsonObject()
          .add_bytes("key", key.get_bytes())
          .add_number("value_size", info->value_size)
          .add_properties({{}, {}, info->deadline, info->metadata, info->tags, info->stale_for})
          .add_boolean("is_stale", info->is_stale)
          .to_string());
  return ExitStatus::success;
}

ExitStatus run_metadata(CommandLine& line) {
  WriteTarget target(line);
  KeyArgument key(line);
  ExpiryArgument expiry(line);
  std::string metadata;
  line.add_required("METADATA", "The new metadata",
                    [&](const std::string& text) { metadata = text; });
  line.make_exclusive({"--ttl", "--at"});
  line.parse();
  check_limit("the metadata", metadata.size(), "bytes", max_metadata_size);

  bool is_found = false;
  target.write(
      [&](Store& store) {
        is_found = store.set_metadata(key.get_bytes(), metadata, expiry.value_or(keep));
      },
      {.expiry = &expiry});
  return is_found ? ExitStatus::success : key.log_absent();
}

}  // namespace ttlstore::tools::cli
