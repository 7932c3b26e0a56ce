#include <ttlstore/store.hpp>

#include "common/usage.hpp"

namespace ttlstore::tools {
namespace {

// Roff would otherwise render '-' and '\'' as typographic characters, which cannot be pasted.
std::string escape_roff(std::string_view text) {
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char character : text) {
    switch (character) {
      case '\\': escaped += "\\e"; break;
      case '-': escaped += "\\-"; break;
      case '\'': escaped += "\\(aq"; break;
      case '\n': escaped += ' '; break;
      default: escaped += character;
    }
  }
  return escaped;
}

std::string format_bold(std::string_view text) { return "\\fB" + escape_roff(text) + "\\fR"; }
std::string format_italic(std::string_view text) { return "\\fI" + escape_roff(text) + "\\fR"; }

std::string format_item(const std::string& tag, std::string_view help) {
  return ".TP\n" + tag + "\n" + escape_roff(help) + "\n";
}

std::string format_synopsis(const std::string& invocation, const Usage& usage) {
  std::string line = format_bold(invocation) + " [" + format_italic("OPTIONS") + "]";
  for (const OperandUsage& operand : usage.operands) {
    line += operand.is_required ? " " + format_italic(operand.name)
                                : " [" + format_italic(operand.name) + "]";
  }
  return line + "\n";
}

std::string format_arguments(const Usage& usage) {
  std::string items;
  for (const OperandUsage& operand : usage.operands) {
    items += format_item(format_italic(operand.name), operand.help);
  }
  for (const OptionUsage& option : usage.options) {
    std::string tag;
    for (const std::string& name : option.names)
      tag += (tag.empty() ? "" : ", ") + format_bold(name);
    if (!option.value_name.empty()) tag += " " + format_italic(option.value_name);
    items += format_item(tag, option.help);
  }
  return items;
}

std::string format_commands(const Usage& program) {
  std::string sections =
      format_bold(program.name) + " " + format_italic("COMMAND") + " ...\n.SH COMMANDS\n";
  for (const Usage& command : program.commands) {
    sections += ".SS " + escape_roff(command.name) + "\n";
    sections += format_synopsis(program.name + " " + command.name, command);
    sections += ".PP\n" + escape_roff(command.summary) + ".\n" + format_arguments(command);
  }
  return sections;
}

}  // namespace

std::string format_manual_page(const Usage& program) {
  std::string page =
      ".TH " + escape_roff(program.name) + " 1 \"\" \"ttlstore " + escape_roff(version()) + "\"\n";
  page += ".SH NAME\n" + escape_roff(program.name + " - " + program.summary) + "\n.SH SYNOPSIS\n";
  page += program.commands.empty()
              ? format_synopsis(program.name, program) + ".SH OPTIONS\n" + format_arguments(program)
              : format_commands(program);
  page += ".SH \"OTHER USES\"\n";
  page += format_item(format_bold(program.name + " --version"), "Print the version");
  page += format_item(format_bold(program.name + " --manual"), "Print this page");
  page += format_item(format_bold(program.name + " --completion") + " " + format_italic("SHELL"),
                      "Print the completion script for bash, zsh or fish");
  page += ".SH \"EXIT STATUS\"\n" + format_item("0", "Success");
  if (!program.commands.empty()) {
    page += format_item("1", "A key is absent, a condition failed, or corruption was found");
  }
  page += format_item("2", "An error, with a message on standard error");
  return page + ".SH \"SEE ALSO\"\nThe manual, which is installed in " +
         format_italic("share/doc/ttlstore") + ".\n";
}

}  // namespace ttlstore::tools
