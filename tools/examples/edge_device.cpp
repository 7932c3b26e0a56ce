// An offline device that replicates its store through a USB drive. The drive returns with the
// replica's position, so each transfer has only new changes, and a lost drive loses no data.
#include <fstream>
#include <iostream>
#include <sstream>

#include <ttlstore/ttlstore.hpp>

namespace fs = std::filesystem;

namespace {

template <class Stream>
Stream open_file(const fs::path& path) {
  Stream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot open " + path.string());
  file.exceptions(std::ios::badbit);
  return file;
}

fs::path get_chunk_path(const fs::path& drive, int index) {
  return drive / ("chunk-" + std::to_string(index));
}

// Returns false if the replica is new, or needs changes that the device's log no longer has.
bool pack_changes(const fs::path& device, const fs::path& drive) try {
  ttlstore::Position position;
  if (!(std::ifstream(drive / "position") >> position.store_id >> position.sequence >>
        position.checksum)) {
    return false;
  }
  auto feed = ttlstore::Feed::open(device, position);
  for (int index = 0; const auto chunk = feed.next_chunk(); ++index) {
    open_file<std::ofstream>(get_chunk_path(drive, index)) << *chunk << std::flush;
  }
  std::cout << "packed the changes after " << position.sequence << '\n';
  return true;
} catch (const ttlstore::Error& error) {
  if (error.code() != ttlstore::Errc::log_trimmed) throw;
  return false;
}

// Runs on the device, concurrently with the application that writes the store.
void pack(const fs::path& device, const fs::path& drive) {
  fs::create_directories(drive);
  if (pack_changes(device, drive)) return;
  auto out = open_file<std::ofstream>(drive / "snapshot");
  const auto result = ttlstore::Snapshot::take(device, {.for_replica = true}).write(out);
  std::cout << "packed a snapshot of " << result.dumped << " keys\n";
}

// Runs at the replica. Snapshots and chunks have checksums, and applying a chunk twice is harmless.
void unpack(const fs::path& drive, const fs::path& directory) {
  auto replica = ttlstore::Replica::open(directory);
  if (fs::exists(drive / "snapshot")) {
    auto in = open_file<std::ifstream>(drive / "snapshot");
    replica.seed(in);
    fs::remove(drive / "snapshot");
  }
  for (int index = 0; fs::exists(get_chunk_path(drive, index)); ++index) {
    std::ostringstream chunk;
    chunk << open_file<std::ifstream>(get_chunk_path(drive, index)).rdbuf();
    replica.apply(chunk.view());
    fs::remove(get_chunk_path(drive, index));
  }
  replica.store().sync();
  const ttlstore::Position position = replica.position();
  open_file<std::ofstream>(drive / "position")
      << position.store_id << ' ' << position.sequence << ' ' << position.checksum << '\n'
      << std::flush;
  std::cout << "the replica is at " << position.sequence << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view command = argc == 4 ? argv[1] : "";
  if (command == "pack") {
    pack(argv[2], argv[3]);
  } else if (command == "unpack") {
    unpack(argv[2], argv[3]);
  } else {
    throw std::invalid_argument("usage: edge_device pack DEVICE DRIVE | unpack DRIVE REPLICA");
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
