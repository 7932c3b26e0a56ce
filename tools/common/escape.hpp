// Escapes arbitrary bytes for a terminal. A control character here is a C0 or C1 control, DEL, a
// bidirectional or line-separator character, or a byte that is not part of valid UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace ttlstore::tools {

[[nodiscard]] bool has_control_characters(std::string_view bytes);

// Replaces each byte of a control character with \n, \r, \t or \xHH.
[[nodiscard]] std::string escape_line(std::string_view bytes);

// Like escape_line(), but preserves newlines and tabs.
[[nodiscard]] std::string escape_text(std::string_view bytes);

// Returns a printable key unchanged, and any other in the shell's $'...' quotes, so that it can be
// pasted into a command. Distinct keys give distinct results.
[[nodiscard]] std::string quote_key(std::string_view key);

}  // namespace ttlstore::tools
