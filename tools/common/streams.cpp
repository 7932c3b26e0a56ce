#include "common/streams.hpp"

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace ttlstore::tools {
namespace {

[[noreturn]] void throw_stream_error(const char* what) {
  throw std::system_error(errno, std::generic_category(), what);
}

void check_output() {
  if (std::ferror(stdout) != 0) throw_stream_error("cannot write to standard output");
}

}  // namespace

std::size_t read_input(std::span<char> buffer) {
  if (std::feof(stdin) != 0) return 0;  // A terminal would wait for another Ctrl-D.
  const std::size_t size = std::fread(buffer.data(), 1, buffer.size(), stdin);
  if (std::ferror(stdin) != 0) throw_stream_error("cannot read standard input");
  return size;
}

void write_output(std::string_view bytes) {
  if (!bytes.empty()) std::fwrite(bytes.data(), 1, bytes.size(), stdout);
  check_output();
}

void print_line(std::string_view bytes) {
  write_output(bytes);
  write_output("\n");
}

void flush_output() {
  std::fflush(stdout);
  check_output();
}

}  // namespace ttlstore::tools
