#include "bindings/common/snapshot_files.hpp"

#include <cerrno>
#include <fstream>

#include <ttlstore/error.hpp>

#include "platform/atomic_file.hpp"

namespace ttlstore::bindings {

std::uint64_t dump_to_file(Store& store, const std::filesystem::path& path) {
  // To AtomicFile, a relative "-" is standard output.
  const auto file = AtomicFile::open(std::filesystem::path(".") / path);
  std::ostream stream(file.get());
  stream.exceptions(std::ios::badbit);
  const std::uint64_t dumped_count = dump(store, stream).dumped;
  file->commit();
  return dumped_count;
}

std::uint64_t load_from_file(Store& store, const std::filesystem::path& path, LoadMode mode) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) {
    const std::error_code code(errno, std::generic_category());
    throw Error(code, "cannot open " + path.string() + ": " + code.message());
  }
  return load(store, stream, {.mode = mode}).loaded;
}

}  // namespace ttlstore::bindings
