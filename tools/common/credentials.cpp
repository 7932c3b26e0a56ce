#include "common/credentials.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/text.hpp"

namespace ttlstore::tools {
namespace {

constexpr std::string_view kSchemeSeparator = "://";
constexpr std::string_view kPasswordParameter = "password=";

bool consists_of(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == std::string_view::npos;
}

// Returns the HOST of "HOST:PORT[/...]", or an empty view. PORT needs three digits, so that a time
// of day does not match.
std::string_view find_host_before_port(std::string_view text) {
  text = text.substr(0, text.find_first_of("/?,"));
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return {};
  const std::string_view port = text.substr(colon + 1);
  const bool is_port = port.size() >= 3 && port.size() <= 5 && consists_of(port, "0123456789");
  return is_port ? text.substr(0, colon) : std::string_view();
}

bool is_scheme(std::string_view text) {
  static constexpr std::array<std::string_view, 3> kServices{"redis", "valkey", "ttlstore"};
  return text == "unix" || std::ranges::any_of(kServices, [&](std::string_view service) {
           if (!text.starts_with(service)) return false;
           const std::string_view suffix = text.substr(service.size());
           return suffix.empty() || suffix == "s" || suffix == "+unix";
         });
}

// Whether `path` or a component of it has the form "[USER]:PASSWORD@...".
bool has_user_information(std::string_view path) {
  // A password in base64 can contain a slash.
  const std::size_t colon = path.find(':');
  if (colon < path.find('/') && path.find('@', colon) != std::string_view::npos) return true;
  return std::ranges::any_of(std::views::split(path, '/'), [](const auto& range) {
    const std::string_view component(range);
    return component.contains('@') && component.find(':') < component.rfind('@');
  });
}

void replace_all(std::string& text, std::string_view original, std::string_view replacement) {
  for (std::size_t index = 0; (index = text.find(original, index)) != std::string::npos;
       index += replacement.size()) {
    text.replace(index, original.size(), replacement);
  }
}

}  // namespace

bool resembles_address(std::string_view text) {
  if (text.contains(kSchemeSeparator)) return true;
  if (text.starts_with("./")) return false;
  const bool has_at_sign = text.contains('@');
  if (has_at_sign && !find_host_before_port(text.substr(text.rfind('@') + 1)).empty()) return true;
  if (text.starts_with('/') || text.starts_with("../")) return false;

  const std::string lower = to_lower(text);
  if (has_user_information(lower) || lower.contains(kPasswordParameter)) return true;
  const std::string_view host = find_host_before_port(lower);
  const bool is_ipv4 = consists_of(host, "0123456789.") && std::ranges::count(host, '.') == 3;
  if (is_ipv4 || host == "localhost" || host.starts_with('[') || is_scheme(host)) return true;

  const std::size_t scheme_size = std::min(lower.find_first_of(":/"), lower.size());
  if (!is_scheme(std::string_view(lower).substr(0, scheme_size))) return false;
  const std::string_view suffix = std::string_view(lower).substr(scheme_size);
  if (suffix.starts_with("//"))
    return has_at_sign || !find_host_before_port(suffix.substr(2)).empty();
  return suffix.starts_with(':') && (has_at_sign || suffix.starts_with(":/") ||
                                     !find_host_before_port(suffix.substr(1)).empty());
}

std::string redact_credentials(std::string message, Arguments arguments) {
  for (std::string_view argument : arguments) {
    if (argument.starts_with("--")) argument.remove_prefix(argument.find('=') + 1);
    if (!resembles_address(argument)) continue;
    const std::size_t parameter = to_lower(argument).find(kPasswordParameter);
    if (parameter != std::string::npos) {
      replace_all(message, argument.substr(parameter), "password=...");
    }
    const std::size_t end = argument.rfind('@');
    if (end == std::string_view::npos) continue;
    const std::size_t separator = argument.find(kSchemeSeparator);
    const std::size_t start = separator < end ? separator + kSchemeSeparator.size() : 0;
    if (start < end) replace_all(message, argument.substr(start, end + 1 - start), "...@");
  }
  return message;
}

}  // namespace ttlstore::tools
