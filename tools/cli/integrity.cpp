// The check and repair commands.
#include <ttlstore/check.hpp>

#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "common/escape.hpp"
#include "common/quantities.hpp"
#include "common/streams.hpp"

namespace ttlstore::tools::cli {
namespace {

void print_corruption(const std::vector<Damage>& damage) {
  for (const auto& [file, finding] : damage) {
    print_line(quote_key(file.string()) + ": " + escape_line(finding));
  }
}

void log_losses(const RepairReport& report) {
  if (report.lost_keys > 0) log_message("lost at least " + format_keys(report.lost_keys));
  if (report.lost_changes > 0) {
    log_message("lost at least " + format_changes(report.lost_changes) + " from the log");
  }
  if (report.older_values_may_have_returned) {
    log_message(
        "some keys may have reverted to an older value, and erased keys may have reappeared");
  }
  if (report.lost_keys > 0 || report.lost_changes > 0 || report.older_values_may_have_returned) {
    log_message("if the store is a primary, each replica now needs 'ttlstore replicate --reseed'");
    log_message("if the store is a replica, 'ttlstore replicate' performs a full resync");
  } else {
    log_message("detected no data loss");
  }
}

}  // namespace

ExitStatus run_check(CommandLine& line) {
  DirectoryArgument directory(line);
  line.parse();

  const CheckReport report = check(directory.get_path());
  print_corruption(report.damage);
  if (report.damage.empty()) {
    log_message("no corruption in " + format_keys(report.keys) + ", through sequence " +
                format_count(report.sequence));
    return ExitStatus::success;
  }
  log_message("the store is corrupt; 'ttlstore repair' keeps all data with valid checksums");
  return ExitStatus::condition_failed;
}

ExitStatus run_repair(CommandLine& line) {
  DirectoryArgument directory(line);
  line.parse();

  const RepairReport report = repair(directory.get_path());
  print_corruption(report.damage);
  if (report.damage.empty()) {
    log_message("no corruption, so nothing was changed");
    return ExitStatus::success;
  }
  log_message("kept " + format_keys(report.kept_keys));
  log_losses(report);
  for (const std::filesystem::path& file : report.set_aside) {
    log_message("quarantined " + quote_key(file.string()));
  }
  return ExitStatus::success;
}

}  // namespace ttlstore::tools::cli
