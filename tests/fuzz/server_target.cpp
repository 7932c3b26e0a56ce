#include "fuzz/target.hpp"
#include "server/parser_check.hpp"

namespace ttlstore::test {

FuzzTarget fuzz_requests() {
  return {{"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$0\r\n\r\n*0\r\n*-1\r\n*1\r\n$4\r\nPING\r\n",
           "SET \"a\\x00\\n\" 'it\\'s'\r\n\nPING\n", "GET / HTTP/1.1\r\nHost: localhost\r\n"},
          [](std::string_view bytes) {
            for (const bool is_authenticated : {true, false})
              parse_with_all_chunk_sizes(bytes, is_authenticated);
          }};
}

}  // namespace ttlstore::test
