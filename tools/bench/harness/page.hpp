#pragma once

#include <filesystem>
#include <string>

namespace ttlstore::bench {

// Puts `markdown` between the lines <!-- NAME --> and <!-- /NAME -->, if `page` has them.
void replace_section(const std::filesystem::path& page, const std::string& name,
                     const std::string& markdown);

}  // namespace ttlstore::bench
