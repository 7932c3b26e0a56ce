// The replicate and promote commands.
#include <optional>

#include "cli/commands.hpp"
#include "cli/replication_job.hpp"
#include "cli/write_target.hpp"
#include "common/network_options.hpp"
#include "common/store_options.hpp"

namespace ttlstore::tools::cli {
namespace {

// A directory, or a server's address.
struct EndpointArgument : Argument {
  EndpointArgument(CommandLine& line, const char* name, const char* help) {
    line.add_required(name, help, [this](const std::string& text) {
      if (net::is_address(text)) {
        address = parse_address(text);
      } else {
        path = parse_path(text);
      }
    });
  }

  [[nodiscard]] bool has_server_type(net::Address::ServerType type) const {
    return address && address->server_type == type;
  }

  std::optional<net::Address> address;
  std::filesystem::path path;
};

}  // namespace

ExitStatus run_replicate(CommandLine& line) {
  EndpointArgument source(line, "SOURCE",
                          "The store to follow: a directory, or a server's address");
  EndpointArgument target(line, "TARGET",
                          "The replica's directory, created if necessary, or a Redis address");
  ReplicationJob job;
  Limits limits;
  line.add_flag("--once", "Exit after catching up with SOURCE", job.once);
  line.add_flag("--reseed", "Discard TARGET's data if it has diverged from SOURCE", job.reseed);
  line.add_flag("--count-for-wait", "Let WAIT on a Redis SOURCE count TARGET as a replica",
                job.counts_for_wait);
  line.add_option("--ledger", "DIR",
                  "Index of the keys sent to a Redis TARGET; next to SOURCE by default",
                  make_path_parser(job.ledger));
  add_writer_options(line, job.options);
  add_limit_options(line, limits);
  ClientOptions client(line);
  line.parse();
  job.options = apply_limits(job.options, limits);

  if (source.address && target.address) throw UsageError("SOURCE or TARGET must be a directory");
  if (job.counts_for_wait && !source.has_server_type(net::Address::ServerType::redis)) {
    throw UsageError("--count-for-wait requires a Redis SOURCE");
  }
  if (target.has_server_type(net::Address::ServerType::redis)) {
    return replicate_to_redis(source.path, client.get_connection_options(*target.address), job);
  }
  if (!job.ledger.empty()) throw UsageError("--ledger requires a Redis TARGET");
  if (source.has_server_type(net::Address::ServerType::redis)) {
    return replicate_from_redis(client.get_connection_options(*source.address), target.path, job);
  }
  if (target.address) {
    throw UsageError("TARGET: cannot push to a ttlstore server; start it with --replica-of");
  }
  if (source.address)
    return replicate_server(client.get_connection_options(*source.address), target.path, job);
  client.require_none_given();
  return replicate_directory(source.path, target.path, job);
}

ExitStatus run_promote(CommandLine& line) {
  WriteTarget target(line);
  line.parse();

  bool promoted = false;
  std::uint64_t sequence = 0;
  target.write([&](Store& store) {
    sequence = store.stats().sequence;
    promoted = store.promote();
  });
  log_message(promoted ? "promoted " + format_position(sequence)
                       : "the store is a primary already");
  return promoted ? ExitStatus::success : ExitStatus::condition_failed;
}

}  // namespace ttlstore::tools::cli
