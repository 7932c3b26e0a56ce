#pragma once

#include <memory>

#include "platform/directory.hpp"

namespace ttlstore {

// A directory that exists only in this process. Its files are anonymous files on the file system of
// `host`: they are never synced, and are freed when the process ends, even by SIGKILL.
[[nodiscard]] std::unique_ptr<Directory> open_scratch_directory(std::unique_ptr<Directory> host);

}  // namespace ttlstore
