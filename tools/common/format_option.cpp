#include "common/format_option.hpp"

namespace ttlstore::tools {

void add_format_option(CommandLine& line, std::optional<formats::Format>& format,
                       const std::string& default_help) {
  line.add_option("--format", "FORMAT",
                  "snapshot, jsonl, rdb or resp (default: " + default_help + ")",
                  [&format](const std::string& text) {
                    format = formats::parse_format(text);
                    if (format) return;
                    throw UsageError("'" + text + "' is not one of snapshot, jsonl, rdb and resp");
                  });
}

}  // namespace ttlstore::tools
