#include "cli/commands.hpp"
#include "cli/write_target.hpp"
#include "common/quantities.hpp"

namespace ttlstore::tools::cli {

ExitStatus run_compact(CommandLine& line) {
  WriteTarget target(line);
  line.parse();

  // Measured with no writer, since opening and closing a writer changes the files too.
  const std::uint64_t before = target.read_stats().used_disk;
  target.write([](Store& store) { store.compact(); });
  const std::uint64_t after = target.read_stats().used_disk;
  log_message("returned " + (after < before ? format_size(before - after) : "no space") +
              "; the store went from " + format_size(before) + " to " + format_size(after));
  return ExitStatus::success;
}

}  // namespace ttlstore::tools::cli
