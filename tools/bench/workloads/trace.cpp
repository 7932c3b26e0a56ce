#include "workloads/trace.hpp"

#include <zstd.h>

#include <fstream>
#include <iterator>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <unordered_map>

#include "harness/posix.hpp"

namespace ttlstore::bench {
namespace {

// Uses the streaming API, because a frame need not record its decompressed size.
std::string decompress_file(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw_errno("read " + file.string());
  const std::string compressed(std::istreambuf_iterator<char>(stream), {});
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  ZSTD_inBuffer input{compressed.data(), compressed.size(), 0};
  std::string text;
  std::string chunk(ZSTD_DStreamOutSize(), '\0');
  while (true) {
    ZSTD_outBuffer output{chunk.data(), chunk.size(), 0};
    const std::size_t remaining_hint = ZSTD_decompressStream(context.get(), &output, &input);
    if (ZSTD_isError(remaining_hint) != 0) {
      throw std::runtime_error(file.string() + ": " + ZSTD_getErrorName(remaining_hint));
    }
    text.append(chunk, 0, output.pos);
    if (input.pos < input.size) continue;
    if (remaining_hint == 0) return text;
    if (output.pos == 0) throw std::runtime_error(file.string() + " is truncated");
  }
}

std::string get_second_column(const std::string& line) {
  const std::size_t start = line.find(',') + 1;
  return line.substr(start, line.find(',', start) - start);
}

}  // namespace

Trace read_trace(const std::filesystem::path& directory, const std::string& name) {
  const std::filesystem::path list = directory / (name + ".txt.zst");
  const std::filesystem::path table = directory / (name + ".csv.zst");
  const bool is_table = !exists(list) && exists(table);
  std::istringstream lines(decompress_file(is_table ? table : list));
  std::string line;
  if (is_table) std::getline(lines, line);

  Trace trace{.name = name};
  std::unordered_map<std::string, std::uint32_t> numbers;
  while (std::getline(lines, line)) {
    const auto [entry, is_new] =
        numbers.try_emplace(is_table ? get_second_column(line) : line, trace.distinct_keys);
    if (is_new) ++trace.distinct_keys;
    trace.requests.push_back(entry->second);
  }
  if (trace.requests.empty()) throw std::runtime_error("the trace " + name + " has no requests");
  return trace;
}

}  // namespace ttlstore::bench
