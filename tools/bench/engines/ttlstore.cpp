#include "engines/ttlstore.hpp"

namespace ttlstore::bench {

std::unique_ptr<Engine> open_ttlstore(const EngineOptions& setup) {
  return std::make_unique<Ttlstore>(setup.directory,
                                    Options{.max_memory = setup.max_memory, .sync = setup.sync});
}

}  // namespace ttlstore::bench
