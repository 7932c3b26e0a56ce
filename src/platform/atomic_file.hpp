#pragma once

#include <filesystem>
#include <memory>
#include <streambuf>

namespace ttlstore {

// An unbuffered output file. A regular file gets its name in commit(), so it appears complete and
// synced or not at all. It keeps the owner and permissions of the file that it replaces, and is
// otherwise private. A pipe or a device is written directly. Failures throw.
class AtomicFile : public std::streambuf {
 public:
  // A `path` of "-" is standard output.
  [[nodiscard]] static std::unique_ptr<AtomicFile> open(const std::filesystem::path& path);

  [[nodiscard]] virtual bool is_terminal() const = 0;
  virtual void commit() = 0;
};

// Atomically creates a directory with mode 0700 in the system's temporary directory.
[[nodiscard]] std::filesystem::path create_private_temp_directory(std::string_view prefix);

}  // namespace ttlstore
