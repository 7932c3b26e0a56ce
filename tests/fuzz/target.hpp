#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace ttlstore::test {

// For any input, `run` must either return or throw an Error.
struct FuzzTarget {
  std::vector<std::string> seeds;
  std::function<void(std::string_view input)> run;
};

// The input is part of a store's files.
[[nodiscard]] FuzzTarget fuzz_log();
[[nodiscard]] FuzzTarget fuzz_manifest();
[[nodiscard]] FuzzTarget fuzz_table_pages();
[[nodiscard]] FuzzTarget fuzz_cold_records();

// The input is a stream that a store loads or replicates.
[[nodiscard]] FuzzTarget fuzz_snapshot();
[[nodiscard]] FuzzTarget fuzz_feed();
[[nodiscard]] FuzzTarget fuzz_rdb();
[[nodiscard]] FuzzTarget fuzz_aof();
[[nodiscard]] FuzzTarget fuzz_jsonl();

// The input is what a client sends to the server.
[[nodiscard]] FuzzTarget fuzz_requests();

}  // namespace ttlstore::test
