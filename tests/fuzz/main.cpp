// ttlstore-fuzz TARGET CORPUS [LIBFUZZER OPTIONS] adds the target's seeds to the corpus, and
// fuzzes. With a file for CORPUS it replays that, and with no arguments it lists the targets.
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>

#include <ttlstore/error.hpp>

#include "fuzz/target.hpp"

namespace ttlstore::test {
namespace {

FuzzTarget chosen_target;

void choose_target(std::string_view name, const std::filesystem::path& corpus) {
  const std::map<std::string_view, FuzzTarget (*)()> targets = {
      {"log", fuzz_log},           {"manifest", fuzz_manifest},
      {"pages", fuzz_table_pages}, {"records", fuzz_cold_records},
      {"snapshot", fuzz_snapshot}, {"feed", fuzz_feed},
      {"rdb", fuzz_rdb},           {"aof", fuzz_aof},
      {"jsonl", fuzz_jsonl},       {"requests", fuzz_requests}};
  if (!targets.contains(name) || corpus.empty()) {
    for (const auto& target : targets) std::cout << target.first << '\n';
    std::exit(name.empty() ? 0 : 2);
  }
  chosen_target = targets.at(name)();
  if (std::filesystem::is_regular_file(corpus)) return;
  std::filesystem::create_directories(corpus);
  for (int number = 0; const std::string& seed : chosen_target.seeds) {
    chosen_target.run(seed);  // Throws if the seed is invalid, which would add no coverage.
    std::ofstream(corpus / ("seed-" + std::to_string(++number)), std::ios::binary) << seed;
  }
}

}  // namespace
}  // namespace ttlstore::test

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  char** argv = *arguments;
  ttlstore::test::choose_target(*count > 1 ? argv[1] : "", *count > 2 ? argv[2] : "");
  argv[1] = argv[0];
  ++*arguments;
  --*count;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    ttlstore::test::chosen_target.run({reinterpret_cast<const char*>(data), size});
  } catch (const ttlstore::Error&) {
    // Most inputs are invalid, so an Error is expected.
  }
  return 0;
}
