#include "harness/page.hpp"

#include <fstream>
#include <iostream>
#include <iterator>

#include "harness/posix.hpp"

namespace ttlstore::bench {

void replace_section(const std::filesystem::path& page, const std::string& name,
                     const std::string& markdown) {
  std::string text(std::istreambuf_iterator<char>(std::ifstream(page).rdbuf()), {});
  const std::string start_marker = "<!-- " + name + " -->";
  const std::size_t start = text.find(start_marker);
  const std::size_t end = text.find("<!-- /" + name + " -->", start);
  if (end == std::string::npos) {
    std::cerr << "warning: " << page << " has no section for " << name << '\n';
    return;
  }
  text.replace(start, end - start, start_marker + "\n\n" + markdown + '\n');

  const std::filesystem::path temp_path = page.string() + ".new";  // Protects `page` from ENOSPC.
  std::ofstream out(temp_path);
  out << text;
  out.close();
  if (!out) throw_errno("write " + temp_path.string());
  rename(temp_path, page);
}

}  // namespace ttlstore::bench
