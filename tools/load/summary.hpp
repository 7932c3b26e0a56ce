#pragma once

#include <ttlstore/load.hpp>

#include "formats/import.hpp"

namespace ttlstore::tools::load {

// Logs any warnings, then the skipped keys, then the totals.
void log_load_summary(const formats::ImportReport& input, const LoadResult& result,
                      bool is_dry_run);

}  // namespace ttlstore::tools::load
