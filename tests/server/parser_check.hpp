// Properties of the request parser that hold for any input. Shared by the tests and the fuzzer.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "server/input_buffer.hpp"
#include "server/request_parser.hpp"

namespace ttlstore::test {

struct ParseResult {
  std::vector<std::vector<std::string>> commands{};
  std::string error{};

  bool operator==(const ParseResult&) const = default;
};

// Parses `bytes` as Connection does, with reads of at most `chunk_size` bytes.
inline ParseResult parse_in_chunks(std::string_view bytes, std::size_t chunk_size,
                                   bool is_authenticated) {
  ParseResult parsed;
  server::InputBuffer input;
  server::RequestParser parser;
  try {
    while (!bytes.empty()) {
      const std::span<char> buffer = input.prepare(parser.get_min_request_size());
      const std::size_t count = bytes.copy(buffer.data(), std::min(chunk_size, buffer.size()));
      bytes.remove_prefix(count);
      input.commit(count);
      for (bool has_more = true; has_more;) {
        const auto requests = parser.parse(input.get_unread(), {1 << 20, is_authenticated});
        for (const server::Request& request : requests) {
          parsed.commands.emplace_back(request.arguments.begin(), request.arguments.end());
          input.consume(request.size);
        }
        has_more = !requests.empty();
      }
    }
  } catch (const server::ProtocolError& error) {
    parsed.error = error.what();
  }
  return parsed;
}

// Throws if the result depends on the chunk size.
inline ParseResult parse_with_all_chunk_sizes(std::string_view bytes, bool is_authenticated) {
  ParseResult expected = parse_in_chunks(bytes, SIZE_MAX, is_authenticated);
  for (const std::size_t chunk_size : {1, 7}) {
    if (parse_in_chunks(bytes, chunk_size, is_authenticated) == expected) continue;
    throw std::logic_error("chunks of " + std::to_string(chunk_size) + " bytes parse differently");
  }
  return expected;
}

}  // namespace ttlstore::test
