// Validation of options and limits. Callers run it before they modify anything.
#pragma once

#include <ttlstore/options.hpp>

#include "manifest/manifest.hpp"

namespace ttlstore::store {

// Throws Errc::invalid_argument if any single field is out of range.
void validate(const Options& options);
void validate(const Limits& limits);

}  // namespace ttlstore::store
