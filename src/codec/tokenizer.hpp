// Tokenizes inline commands and AOF manifest lines as Redis does.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ttlstore::formats {

// Splits at white space. "Double quotes" support \n, \r, \t, \b, \a and \xHH, and 'single quotes'
// only \'. Returns std::nullopt if a quote is unterminated or closes inside an argument.
[[nodiscard]] std::optional<std::vector<std::string>> split_arguments(std::string_view line);

}  // namespace ttlstore::formats
