#include "common/command_line.hpp"

#include <algorithm>
#include <utility>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "common/credentials.hpp"
#include "common/usage.hpp"

namespace ttlstore::tools {
namespace {

// CLI11 interprets some values, depending on its version: "[[11]]" becomes "[1]", and "{}" an empty
// list. It does not interpret a value that ends in a NUL byte, which no argument can contain.
std::vector<std::string> append_terminators(std::vector<std::string> tokens) {
  for (std::string& token : tokens) {
    if (!token.starts_with('-') || token.ends_with(']') || token.ends_with('}')) token += '\0';
  }
  return tokens;
}

std::string remove_terminator(const std::string& token) {
  return token.substr(0, token.find('\0'));
}

CLI::Option* declare_option(CLI::App& app, const std::string& name, const std::string& help,
                            CommandLine::ValueParser parser) {
  CLI::callback_t callback = [name, parse = std::move(parser)](const CLI::results_t& texts) {
    try {
      for (const std::string& text : texts) parse(remove_terminator(text));
    } catch (const UsageError& error) {
      throw UsageError(name + ": " + error.what());
    }
    return true;
  };
  return app.add_option(name, std::move(callback), help);
}

bool takes_value(const CLI::App& app, const std::string& token) {
  const CLI::Option* option = token.starts_with("--") ? app.get_option_no_throw(token) : nullptr;
  return option != nullptr && option->get_items_expected_min() > 0;
}

// Splits each "--name=value" into two tokens. CLI11 would replace an empty value with the next
// token, as in "--ttl=$UNSET 60".
std::vector<std::string> separate_values(const CLI::App& app, Arguments arguments) {
  std::vector<std::string> tokens;
  auto token = arguments.begin();
  for (; token != arguments.end() && *token != "--"; ++token) {
    const std::string name = token->substr(0, token->find('='));
    if (!takes_value(app, name)) {
      tokens.push_back(*token);
    } else if (name != *token) {
      tokens.insert(tokens.end(), {name, token->substr(name.size() + 1)});
    } else if (++token != arguments.end()) {
      tokens.insert(tokens.end(), {name, *token});
    } else {
      throw UsageError(name + " needs a value");
    }
  }
  tokens.insert(tokens.end(), token, arguments.end());
  return tokens;
}

// The value of an unknown option may be a password: "--pass=VALUE", or "-aVALUE" as for redis-cli.
std::string remove_option_value(const std::string& token) {
  if (token.starts_with("--")) return token.substr(0, token.find('='));
  return token.starts_with("-a") || token.starts_with("-p") ? token.substr(0, 2) : token;
}

// Reports an unexpected argument first, since it often causes a missing-argument error.
std::string format_parse_error(const CLI::App& app, const CLI::ParseError& error) {
  for (const std::string& extra : app.remaining()) {
    if (extra == "--") continue;
    const std::string quoted = "'" + remove_option_value(remove_terminator(extra)) + "'";
    if (!extra.starts_with('-')) return "unexpected argument " + quoted;
    return "unknown option " + quoted + " (put -- before arguments that start with '-')";
  }
  return error.what();
}

Usage get_declared_usage(const CLI::App& app) {
  Usage usage{app.get_name().substr(app.get_name().rfind(' ') + 1), app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_positional()) {
      usage.operands.push_back(
          {option->get_name(), option->get_description(), option->get_required()});
      continue;
    }
    std::vector<std::string> names;
    for (const std::string& name : option->get_snames()) names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
    const bool is_flag = option->get_items_expected_min() == 0;
    usage.options.push_back(
        {names, is_flag ? "" : option->get_type_name(), option->get_description()});
  }
  return usage;
}

}  // namespace

// Each command is a separate CLI::App. A subcommand would parse the value "++" as syntax, and would
// not accept an optional argument after "--".
CommandLine::CommandLine(const std::string& name, const std::string& description,
                         Arguments arguments)
    : app_(std::make_unique<CLI::App>(description, name)),
      arguments_(arguments.begin(), arguments.end()) {
  // A value such as "-hello" must be an error, not a successful request for help.
  const bool allows_short_flag = arguments.size() == 1;
  app_->set_help_flag(allows_short_flag ? "-h,--help" : "--help", "Show this help");
}

CommandLine::~CommandLine() = default;

void CommandLine::add_required(const std::string& name, const std::string& help,
                               ValueParser parser) {
  declare_option(*app_, name, help, std::move(parser))->required();
}

void CommandLine::add_optional(const std::string& name, const std::string& help,
                               ValueParser parser) {
  declare_option(*app_, name, help, std::move(parser));
}

void CommandLine::add_option(const std::string& name, const std::string& value_name,
                             const std::string& help, ValueParser parser) {
  declare_option(*app_, name, help, std::move(parser))->type_name(value_name);
}

void CommandLine::add_repeated_option(const std::string& name, const std::string& value_name,
                                      const std::string& help, ValueParser parser) {
  declare_option(*app_, name, help, std::move(parser))->type_name(value_name)->take_all();
}

void CommandLine::add_flag(const std::string& name, const std::string& help, bool& is_given) {
  app_->add_flag_callback(name, [&is_given] { is_given = true; }, help);
}

void CommandLine::make_exclusive(std::initializer_list<std::string> names) {
  for (const auto* first = names.begin(); first != names.end(); ++first) {
    for (const auto* second = first + 1; second != names.end(); ++second) {
      app_->get_option(*first)->excludes(app_->get_option(*second));
    }
  }
}

void CommandLine::parse() {
  arguments_ = separate_values(*app_, arguments_);
  try {
    // CLI11 expects the arguments in reverse order.
    app_->parse(append_terminators({arguments_.rbegin(), arguments_.rend()}));
  } catch (const CLI::CallForHelp&) {
    throw HelpWithUsage(app_->help(), get_declared_usage(*app_));
  } catch (const CLI::ParseError& error) {
    throw UsageError(format_parse_error(*app_, error) + "; see '" + app_->get_name() + " --help'");
  }
}

Arguments CommandLine::get_arguments_after(std::string_view option) const {
  const auto end_of_options = std::ranges::find(arguments_, "--");
  const auto name = std::find(arguments_.begin(), end_of_options, option);
  return name == end_of_options ? Arguments() : Arguments(name + 1, arguments_.end());
}

std::string parse_path(const std::string& text) {
  if (text.empty()) throw UsageError("the name is empty");
  if (resembles_address(text)) {
    throw UsageError(
        "expected a path, but this looks like a server's address. Only 'ttlstore replicate' and "
        "--replica-of take one, as in redis://[USER:PASSWORD@]HOST:PORT. If it is a path, start "
        "it with ./");
  }
  return text;
}

CommandLine::ValueParser make_path_parser(std::filesystem::path& path) {
  return [&path](const std::string& text) { path = parse_path(text); };
}

}  // namespace ttlstore::tools
