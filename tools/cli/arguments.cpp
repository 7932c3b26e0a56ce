#include "cli/arguments.hpp"

#include <format>

#include "common/escape.hpp"
#include "common/expiry_arguments.hpp"
#include "common/store_options.hpp"
#include "common/timestamps.hpp"

namespace ttlstore::tools::cli {

DirectoryArgument::DirectoryArgument(CommandLine& line, const char* name, const char* help) {
  line.add_required(name, help, make_path_parser(path_));
}

ReadSource::ReadSource(CommandLine& line) : directory_(line) { add_reader_options(line, options_); }

KeyArgument::KeyArgument(CommandLine& line, Presence presence) {
  const char* help = "Put -- before a key that starts with '-'";
  const auto parse_key = [this](const std::string& text) {
    if (text.size() > max_key_size) {
      throw UsageError(std::format("{} bytes is over the limit of {}", text.size(), max_key_size));
    }
    bytes_ = text;
  };
  if (presence == Presence::required) {
    line.add_required("KEY", help, parse_key);
  } else {
    line.add_optional("KEY", help, parse_key);
  }
}

ExitStatus KeyArgument::log_failed_condition(const std::string& reason) const {
  log_message(quote_key(get_bytes()) + ": " + reason);
  return ExitStatus::condition_failed;
}

ExpiryArgument::ExpiryArgument(CommandLine& line) {
  line.add_option("--ttl", "TTL",
                  "Time to live, such as 90s, 1h30m or 7d; a bare number is seconds",
                  make_ttl_parser());
  line.add_option(
      "--at", "TIME", "Deadline: Unix milliseconds, or ISO 8601 with a zone",
      [this](const std::string& text) { deadline_ = parse_deadline(text, get_system_time()); });
}

void ExpiryArgument::add_operand(CommandLine& line) {
  line.add_optional("TTL", "The same as --ttl", make_ttl_parser());
}

CommandLine::ValueParser ExpiryArgument::make_ttl_parser() {
  return [this](const std::string& text) { ttl_ = parse_ttl(text, get_system_time()); };
}

void ExpiryArgument::require_future_deadline() const {
  if (deadline_) require_future(*deadline_, get_system_time());
}

Expiry ExpiryArgument::value_or(Expiry fallback) const {
  require_future_deadline();
  if (deadline_) return *deadline_;
  return ttl_ ? Expiry(*ttl_) : fallback;
}

}  // namespace ttlstore::tools::cli
