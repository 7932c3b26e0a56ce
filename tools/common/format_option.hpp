#pragma once

#include <optional>
#include <string>

#include "common/command_line.hpp"
#include "formats/format.hpp"

namespace ttlstore::tools {

// Declares --format. `default_help` describes the behavior without it.
void add_format_option(CommandLine& line, std::optional<formats::Format>& format,
                       const std::string& default_help);

}  // namespace ttlstore::tools
