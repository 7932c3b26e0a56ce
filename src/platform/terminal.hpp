// The standard streams of a program.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ttlstore {

enum class StandardStream : std::uint8_t { input, output, error };

[[nodiscard]] bool is_terminal(StandardStream stream);

// The column count of the terminal on standard error, or 80 if it is unknown.
[[nodiscard]] std::size_t get_terminal_width();

// The number of unread bytes on standard input if it is a regular file, and otherwise 0.
[[nodiscard]] std::uint64_t get_input_file_size();

// Reopens each closed standard stream so that I/O on it fails. Otherwise a file of the store could
// get its descriptor and receive the program's output.
void reserve_standard_streams();

}  // namespace ttlstore
