#include "demo/source_files.hpp"

#include <fstream>
#include <sstream>
#include <stdexcept>

namespace ttlstore::tools::demo {

namespace fs = std::filesystem;

SourceFiles find_source_files(const fs::path& root, std::uint64_t size_limit) {
  SourceFiles files;
  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(root, fs::directory_options::skip_permission_denied)) {
    if (entry.is_symlink() || !entry.is_regular_file()) continue;
    const std::uint64_t total_size = files.total_size + entry.file_size();
    if (total_size > size_limit || !std::ifstream(entry.path())) continue;
    files.paths.push_back(entry.path());
    files.total_size = total_size;
  }
  return files;
}

std::string read_file(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

}  // namespace ttlstore::tools::demo
