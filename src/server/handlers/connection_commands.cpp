// PING, ECHO, SELECT, AUTH, HELLO, RESET, QUIT, CLIENT and FUNCTION FLUSH.
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <format>

#include "base/text.hpp"
#include "server/server_context.hpp"

namespace ttlstore::server {
namespace {

// Returns `value` if it can appear in CLIENT LIST.
std::string validate_client_attribute(std::string_view value,
                                      const std::string& label = "Client names") {
  const auto is_graphic = [](char byte) { return byte >= '!' && byte <= '~'; };
  if (std::ranges::all_of(value, is_graphic)) return std::string(value);
  throw CommandFailure(label + " cannot contain spaces, newlines or special characters.");
}

void run_ping(Session& session, Command command) {
  if (command.size() > 2)
    throw formats::SyntaxError("too many arguments", formats::format_arity_error("ping"));
  ReplyWriter& reply = session.reply;
  if (session.is_subscribed() && reply.get_protocol() == 2) {
    reply.begin_array(2);
    return reply.write_values("pong", command.size() == 2 ? command[1] : "");
  }
  command.size() == 2 ? reply.write_bulk(command[1]) : reply.write_status("PONG");
}

void run_echo(Session& session, Command command) { session.reply.write_bulk(command[1]); }

void run_select(Session& session, Command command) {
  require_only_database(CommandArguments(command).take_database());
  session.reply.write_ok();
}

// Compares digests, so that timing reveals nothing about the password, not even its length.
bool is_equal_in_constant_time(std::string_view given, std::string_view expected) {
  const auto compute_digest = [](std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    const auto* bytes = reinterpret_cast<const unsigned char*>(text.data());
    if (::SHA256(bytes, text.size(), digest.data()) == nullptr) {
      throw CommandFailure("cannot verify the password: SHA-256 failed");
    }
    return digest;
  };
  return ::CRYPTO_memcmp(compute_digest(given).data(), compute_digest(expected).data(),
                         SHA256_DIGEST_LENGTH) == 0;
}

void authenticate(Session& session, std::string_view user, std::string_view password) {
  const std::optional<std::string>& expected = session.context.settings.password;
  if (user != "default" || (expected && !is_equal_in_constant_time(password, *expected))) {
    throw CommandFailure("invalid username-password pair or user is disabled.", "WRONGPASS");
  }
  session.context.clients.set_authenticated(session, true);
}

void run_auth(Session& session, Command command) {
  if (command.size() > 3) throw CommandFailure("syntax error");
  if (command.size() == 2 && !session.context.settings.password) {
    throw CommandFailure(
        "AUTH <password> called without any password configured for the default user. Are you "
        "sure your configuration is correct?");
  }
  authenticate(session, command.size() == 3 ? command[1] : "default", command.back());
  session.reply.write_ok();
}

void run_hello(Session& session, Command command) {
  ReplyWriter& reply = session.reply;
  CommandArguments arguments(command);
  constexpr const char* kErrorMessage = "Protocol version is not an integer or out of range";
  std::int64_t protocol = reply.get_protocol();
  if (!arguments.at_end())
    protocol = formats::require_integer(arguments.take_string(), kErrorMessage);
  if (protocol != 2 && protocol != 3)
    throw CommandFailure("unsupported protocol version", "NOPROTO");
  while (!arguments.at_end()) {
    const std::string_view argument = arguments.take_string();
    const std::string option = to_upper(argument);
    if (option == "AUTH" && arguments.get_remaining_count() >= 2) {
      const Command credentials = arguments.take_strings(2);
      authenticate(session, credentials[0], credentials[1]);
    } else if (option == "SETNAME" && !arguments.at_end()) {
      session.name = validate_client_attribute(arguments.take_string());
    } else {
      throw CommandFailure(std::format("Syntax error in HELLO option '{}'", argument));
    }
  }
  if (!session.is_authenticated) {
    throw CommandFailure(
        "HELLO must be called with the client already authenticated, otherwise the HELLO AUTH "
        "<user> <pass> option can be used to authenticate the client and select the RESP protocol "
        "version at the same time",
        "NOAUTH");
  }
  reply.set_protocol(static_cast<int>(protocol));
  reply.begin_map(7);
  reply.write_values("server", "redis", "version", kRedisVersion, "proto", protocol, "id",
                     session.id);
  const char* role = session.context.settings.is_replica ? "replica" : "master";
  reply.write_values("mode", "standalone", "role", role, "modules");
  reply.begin_array(0);
}

void run_reset(Session& session, Command) {
  session.reset_state();
  session.name.clear();
  session.reply_mode = Session::ReplyMode::on;
  session.reply.set_protocol(2);
  session.context.clients.set_authenticated(session, !session.context.settings.password);
  session.reply.write_status("RESET");
}

void run_quit(Session& session, Command) {
  session.close_after_reply = true;
  session.reply.write_ok();
}

// Tools send FUNCTION FLUSH to reset a server. It is a no-op, since no functions exist.
void run_function(Session& session, Command command) {
  if (command.size() < 2 || to_upper(command[1]) != "FLUSH")
    throw make_unknown_command_error(command);
  formats::check_flush_mode(command.subspan(1));
  session.reply.write_ok();
}

void run_client_id(Session& session, Command) { session.reply.write_integer(session.id); }

void run_client_setname(Session& session, Command command) {
  session.name = validate_client_attribute(command[2]);
  session.reply.write_ok();
}

void run_client_getname(Session& session, Command) {
  session.name.empty() ? session.reply.write_null() : session.reply.write_bulk(session.name);
}

void run_client_setinfo(Session& session, Command command) {
  const std::string attribute = to_lower(command[2]);
  if (attribute != "lib-name" && attribute != "lib-ver") {
    throw CommandFailure(std::format("Unrecognized option '{}'", command[2]));
  }
  (attribute == "lib-name" ? session.library_name : session.library_version) =
      validate_client_attribute(command[3], attribute);
  session.reply.write_ok();
}

void run_client_reply(Session& session, Command command) {
  const std::string mode = formats::parse_choice(command[2], {"ON", "OFF", "SKIP"});
  using enum Session::ReplyMode;
  if (mode != "SKIP") session.reply_mode = mode == "ON" ? on : off;
  if (mode == "SKIP" && session.reply_mode == on) session.reply_mode = skip_next;
  session.reply.write_ok();
}

// Includes every field that client libraries expect, although some are always 0.
std::string format_client_info(Session& client) {
  const std::chrono::seconds now = get_coarse_time();
  std::string flags = client.is_streaming() ? "S" : "";
  if (client.is_subscribed()) flags += 'P';
  if (client.transaction) flags += 'x';
  return std::format(
      "id={} addr={} laddr={} fd={} name={} age={} idle={} flags={} db=0 sub={} psub={} ssub=0 "
      "multi={} qbuf=0 qbuf-free=0 argv-mem=0 obl=0 oll=0 omem={} tot-mem={} cmd={} user=default "
      "redir=-1 resp={} lib-name={} lib-ver={}\n",
      client.id, client.socket->peer_address, client.socket->local_address,
      client.socket->descriptor, client.name, (now - client.connected_at).count(),
      (now - client.last_active_at).count(), flags.empty() ? "N" : flags, client.channels.size(),
      client.patterns.size(), client.transaction ? std::ssize(client.transaction->commands) : -1,
      client.reply.get_bytes().size(), client.memory_usage,
      client.last_command != nullptr ? client.last_command->name : "NULL",
      client.reply.get_protocol(), client.library_name, client.library_version);
}

void run_client_info(Session& session, Command) {
  session.reply.write_verbatim(format_client_info(session));
}

using Sessions = std::vector<std::shared_ptr<Session>>;

void filter_clients(Sessions& clients, auto predicate) {
  std::erase_if(clients, [&](const auto& client) { return !predicate(*client); });
}

void filter_clients_by_address(Sessions& clients, std::string_view address, bool is_local) {
  filter_clients(clients, [&](const Session& client) {
    return address == (is_local ? client.socket->local_address : client.socket->peer_address);
  });
}

void filter_clients_by_type(Sessions& clients, std::string_view argument) {
  std::string type = to_lower(argument);
  if (type == "slave") type = "replica";
  if (type != "normal" && type != "pubsub" && type != "replica" && type != "master") {
    throw CommandFailure(std::format("Unknown client type '{}'", argument));
  }
  filter_clients(clients, [&](const Session& client) {
    return type == (client.is_streaming()    ? "replica"
                    : client.is_subscribed() ? "pubsub"
                                             : "normal");
  });
}

void run_client_list(Session& session, Command command) {
  Sessions clients = session.context.clients.get_sessions();
  CommandArguments arguments(command.subspan(1));
  if (!arguments.at_end()) {
    const std::string option = arguments.take_option();
    if (option == "TYPE" && arguments.get_remaining_count() == 1) {
      filter_clients_by_type(clients, arguments.take_string());
    } else if (option == "ID") {
      std::set<std::uint64_t> ids;
      for (const std::string_view argument : arguments.take_remaining()) {
        ids.insert(formats::require_integer(argument, "Invalid client ID"));
      }
      filter_clients(clients, [&](const Session& client) { return ids.contains(client.id); });
    } else {
      formats::throw_invalid_option();
    }
  }
  std::string lines;
  for (const auto& client : clients) lines += format_client_info(*client);
  session.reply.write_verbatim(lines);
}

void run_client_kill(Session& session, Command command) {
  Sessions clients = session.context.clients.get_sessions();
  if (command.size() == 3) {
    filter_clients_by_address(clients, command[2], false);
    if (clients.empty()) throw CommandFailure("No such client");
    session.reply.write_ok();
  } else {
    CommandArguments arguments(command.subspan(1));
    bool skips_caller = true;
    while (!arguments.at_end()) {
      const std::string option = arguments.take_option();
      const std::string_view value = arguments.take_string();
      if (option == "ID") {
        constexpr const char* kErrorMessage = "client-id should be greater than 0";
        const std::int64_t id = formats::require_integer(value, kErrorMessage);
        if (id < 1) throw CommandFailure(kErrorMessage);
        filter_clients(clients,
                       [&](const Session& client) { return std::cmp_equal(client.id, id); });
      } else if (option == "ADDR" || option == "LADDR") {
        filter_clients_by_address(clients, value, option == "LADDR");
      } else if (option == "TYPE") {
        filter_clients_by_type(clients, value);
      } else if (option == "USER") {
        if (value != "default") throw CommandFailure(std::format("No such user '{}'", value));
      } else {
        if (option != "SKIPME") formats::throw_invalid_option();
        skips_caller = formats::parse_choice(value, {"YES", "NO"}) == "YES";
      }
    }
    if (skips_caller)
      filter_clients(clients, [&](const auto& other) { return &other != &session; });
    session.reply.write_integer(std::ssize(clients));
  }
  for (const auto& client : clients) {
    if (client.get() != &session) client->disconnect();
    client->close_after_reply = true;
  }
}

}  // namespace

constexpr CommandGroup kConnectionCommands = {
    {"ping", -1, run_ping, allowed_in_pubsub},
    {"echo", 2, run_echo},
    {"select", 2, run_select},
    {"auth", -2, run_auth, no_auth},
    {"hello", -1, run_hello, no_auth},
    {"reset", 1, run_reset, no_auth | allowed_in_pubsub | never_queued},
    {"quit", -1, run_quit, no_auth | allowed_in_pubsub | never_queued},
    {"function", -1, run_function},
    {"client", -2, nullptr, has_subcommands},
    {"client|id", 2, run_client_id},
    {"client|setname", 3, run_client_setname},
    {"client|getname", 2, run_client_getname},
    {"client|setinfo", 4, run_client_setinfo},
    {"client|reply", 3, run_client_reply},
    {"client|info", 2, run_client_info},
    {"client|list", -2, run_client_list},
    {"client|kill", -3, run_client_kill},
};

}  // namespace ttlstore::server
