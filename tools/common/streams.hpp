// Standard input and output. Every failure throws std::system_error.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace ttlstore::tools {

// Reads from standard input, and returns the byte count. That is less than the size of `buffer`
// only at the end of the input.
[[nodiscard]] std::size_t read_input(std::span<char> buffer);

// Output is buffered, and is not escaped.
void write_output(std::string_view bytes);
void print_line(std::string_view bytes);
void flush_output();

}  // namespace ttlstore::tools
