// Each script completes commands and options. Operands, and the values of options that take a
// path, complete as file names.
#include "common/usage.hpp"

namespace ttlstore::tools {
namespace {

bool takes_path(const OptionUsage& option) {
  return option.value_name == "FILE" || option.value_name == "DIR" || option.value_name == "PATH";
}

std::string escape_with_backslash(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char character : text) {
    if (special.contains(character)) escaped += '\\';
    escaped += character;
  }
  return escaped;
}

// Quotes `text` as one argument in bash, zsh and fish.
std::string quote_for_shell(std::string_view text) {
  return '"' + escape_with_backslash(text, "\"\\$`") + '"';
}

// Returns a `case` statement with `body` for each command, or only `body` if there are no commands.
std::string format_per_command(const Usage& program, const std::string& command_word,
                               std::string (*body)(const Usage&)) {
  if (program.commands.empty()) return "  " + body(program) + "\n";
  std::string script = "  case " + command_word + " in\n";
  for (const Usage& command : program.commands) {
    script += "    " + command.name + ") " + body(command) + " ;;\n";
  }
  return script + "  esac\n";
}

std::string format_bash_lists(const Usage& usage) {
  std::string all_options;
  std::string with_text;
  for (const OptionUsage& option : usage.options) {
    for (const std::string& name : option.names) {
      all_options += name + " ";
      if (!option.value_name.empty() && !takes_path(option)) with_text += name + " ";
    }
  }
  return "options=" + quote_for_shell(all_options) +
         " with_text=" + quote_for_shell(" " + with_text);
}

std::string format_bash_script(const Usage& program) {
  std::string commands;
  for (const Usage& command : program.commands) commands += command.name + " ";
  return "_" + program.name + "() {\n  local commands=" + quote_for_shell(commands) +
         " options= with_text=\n" +
         format_per_command(program, "${COMP_WORDS[1]}", format_bash_lists) + R"(
  if [[ $commands && $COMP_CWORD == 1 ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$2")
  elif [[ $with_text == *" $3 "* ]]; then
    compopt +o default
  elif [[ $2 == -* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$options" -- "$2")
  fi
}
complete -o default -F _)" +
         program.name + " " + program.name + "\n";
}

std::string format_zsh_arguments(const Usage& usage) {
  std::string call = "_arguments -S";
  for (const OptionUsage& option : usage.options) {
    std::string spec = "[" + escape_with_backslash(option.help, "[]\\") + "]";
    if (!option.value_name.empty()) {
      spec += ":" + escape_with_backslash(option.value_name, ":") +
              (takes_path(option) ? ":_files" : ": ");
    }
    for (const std::string& name : option.names)
      call += " \\\n      " + quote_for_shell(name + spec);
  }
  return call + " \\\n      '*:operand:_files'";
}

std::string format_zsh_script(const Usage& program) {
  std::string script = "#compdef " + program.name + "\n";
  if (!program.commands.empty()) {
    script += "  local -a choices=(\n";
    for (const Usage& command : program.commands) {
      script += "    " + quote_for_shell(command.name + ":" + command.summary) + "\n";
    }
    script += R"(  )
  if ((CURRENT == 2)); then
    _describe command choices
    return
  fi
  shift words
  ((CURRENT--))
)";
  }
  return script + format_per_command(program, "$words[1]", format_zsh_arguments);
}

std::string format_fish_options(const std::string& prefix, const Usage& usage) {
  std::string lines;
  for (const OptionUsage& option : usage.options) {
    lines += prefix;
    for (const std::string& name : option.names) {
      lines += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
    }
    if (!option.value_name.empty()) lines += takes_path(option) ? " -r" : " -x";
    lines += " -d " + quote_for_shell(option.help) + "\n";
  }
  return lines;
}

std::string format_fish_script(const Usage& program) {
  const std::string prefix = "complete -c " + program.name;
  std::string script = format_fish_options(prefix, program);
  for (const Usage& command : program.commands) {
    script += prefix + " -n __fish_use_subcommand -f -a " + command.name;
    script += " -d " + quote_for_shell(command.summary) + "\n";
    script += format_fish_options(prefix + " -n '__fish_seen_subcommand_from " + command.name + "'",
                                  command);
  }
  return script;
}

}  // namespace

std::string format_completion_script(const Usage& program, const std::string& shell) {
  if (shell == "bash") return format_bash_script(program);
  if (shell == "zsh") return format_zsh_script(program);
  if (shell == "fish") return format_fish_script(program);
  throw UsageError("--completion needs one of bash, zsh and fish");
}

}  // namespace ttlstore::tools
