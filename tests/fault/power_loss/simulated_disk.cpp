#include "fault/power_loss/simulated_disk.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "file/directory_wrapper.hpp"

namespace ttlstore::test {
namespace {

constexpr std::size_t kSectorBytes = 512;

// Makes a run independent of the machine's free disk space.
class FixedFreeSpaceDirectory final : public DirectoryWrapper {
 public:
  using DirectoryWrapper::DirectoryWrapper;
  [[nodiscard]] std::uint64_t get_free_bytes() const override { return 16_GiB; }
};

ino_t get_inode_number(const fs::path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

std::string read_all_bytes(const FileDescriptor& file) {
  std::string bytes(::lseek(file.get(), 0, SEEK_END), '\0');
  bytes.resize(::pread(file.get(), bytes.data(), bytes.size(), 0));
  return bytes;
}

FileDescriptor create_file(const fs::path& path, std::string_view bytes) {
  FileDescriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (::write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) {
    throw make_system_error(errno, "write", path);
  }
  return file;
}

// Returns a rate in sixteenths. A fixed 50% would rarely lose a whole file or a single sector.
std::uint64_t choose_loss_rate(TestRandom& random) {
  return random.pick(std::array<std::uint64_t, 6>{0, 1, 8, 8, 16, 16});
}

std::string apply_power_loss(const std::string& synced, std::string latest, std::uint64_t seed) {
  if (latest == synced) return latest;
  TestRandom random(seed);
  const std::uint64_t loss_rate = choose_loss_rate(random);
  const auto [min_size, max_size] = std::minmax({synced.size(), latest.size()});
  const std::size_t size = random.next_below(16) >= loss_rate ? latest.size()
                           : random.one_in(2)
                               ? synced.size()
                               : min_size + random.next_below(max_size - min_size + 1);
  std::string old = synced;
  old.resize(size);
  latest.resize(size);
  for (std::size_t offset = 0; offset < size; offset += kSectorBytes) {
    std::size_t count = std::min(kSectorBytes, size - offset);
    if (latest.compare(offset, count, old, offset, count) == 0) continue;
    // A generator for each sector, so that its outcome is independent of random ids in others.
    TestRandom sector_random(seed + 1 + offset);
    if (sector_random.next_below(16) >= loss_rate) continue;
    std::size_t from = offset;
    if (offset >= synced.size() &&
        sector_random.one_in(8)) {  // A new block exposes stale disk contents.
      old.replace(offset, count, make_random_bytes(sector_random.next(), count));
    } else if (sector_random.one_in(4)) {  // A torn write loses only one end of the sector.
      const std::size_t kept = sector_random.next_below(count);
      count -= kept;
      if (sector_random.one_in(2)) from += kept;
    }
    latest.replace(from, count, old, from, count);
  }
  return latest;
}

}  // namespace

SimulatedDisk::SimulatedDisk(FileSystem kind) : kind_(kind) {
  const std::lock_guard lock(mutex_);
  outer_ = std::exchange(innermost_, this);
}

SimulatedDisk::SimulatedDisk(SimulatedDisk& disk, Crash crash, std::uint64_t seed)
    : SimulatedDisk(disk.kind_) {
  const std::lock_guard lock(mutex_);
  if (!fs::exists(disk.path_)) return;
  disk.record_name_changes();
  crash == Crash::kill ? copy_after_kill(disk) : copy_after_power_loss(disk, seed);
}

SimulatedDisk::~SimulatedDisk() {
  const std::lock_guard lock(mutex_);
  innermost_ = outer_;
}

void SimulatedDisk::copy_after_kill(const SimulatedDisk& disk) {
  fs::create_directory(path_);
  is_parent_synced_ = disk.is_parent_synced_;
  synced_names_ = disk.synced_names_;
  unsynced_changes_ = disk.unsynced_changes_;
  // Unlinked files never change again, so both disks can share them.
  std::map<std::shared_ptr<Inode>, std::string> copied;
  for (const auto& [name, original] : disk.names_) {
    if (const auto [first, is_new] = copied.emplace(original, name); !is_new) {
      fs::create_hard_link(path_ / first->second, path_ / name);
      names_[name] = names_[first->second];
      continue;
    }
    const auto copy = names_[name] = std::make_shared<Inode>(
        Inode{create_file(path_ / name, read_all_bytes(original->descriptor)),
              get_inode_number(path_ / name), original->synced_bytes});
    for (auto& entry : synced_names_) {
      if (entry.second == original) entry.second = copy;
    }
    for (NameChange& change : unsynced_changes_) {
      if (change.inode == original) change.inode = copy;
    }
  }
}

void SimulatedDisk::copy_after_power_loss(const SimulatedDisk& disk, std::uint64_t seed) {
  TestRandom random(seed);
  if (!disk.is_parent_synced_ && random.one_in(2)) return;
  fs::create_directory(path_);
  Names names = disk.synced_names_;
  const std::uint64_t loss_rate = choose_loss_rate(random);
  for (const NameChange& change : disk.unsynced_changes_) {
    if (random.next_below(16) < loss_rate) continue;
    names.erase(change.from);
    if (change.inode) names[change.to] = change.inode;
  }
  for (const auto& [name, inode] : names) {
    std::string bytes = apply_power_loss(inode->synced_bytes, read_all_bytes(inode->descriptor),
                                         compute_checksum(name, seed));
    names_[name] = std::make_shared<Inode>(
        Inode{create_file(path_ / name, bytes), get_inode_number(path_ / name), std::move(bytes)});
  }
  is_parent_synced_ = true;
  sync_names();
}

std::unique_ptr<Directory> SimulatedDisk::open() {
  const auto hooks = std::make_shared<Hooks>();
  hooks->file_system = kind_;
  hooks->set([this](const std::string& name) {
    if (!name.starts_with("sync")) run_step(name);  // intercept_sync() reports the syncs.
  });
  return wrap_with_hooks(std::make_unique<FixedFreeSpaceDirectory>(open_directory(path_, true)),
                         hooks);
}

void SimulatedDisk::mark_all_synced() {
  const std::lock_guard lock(mutex_);
  names_are_stale_ = true;
  record_name_changes();
  sync_names();
  for (const auto& [name, inode] : names_) inode->synced_bytes = read_all_bytes(inode->descriptor);
}

void SimulatedDisk::run_step(const std::string& name) {
  const std::lock_guard lock(mutex_);
  record_name_changes();
  if (on_step) on_step(name);
  for (const char* verb : {"create", "link", "remove", "rename"}) {
    if (name.starts_with(verb)) names_are_stale_ = true;
  }
}

bool SimulatedDisk::intercept_sync(int descriptor) {
  const std::lock_guard lock(mutex_);
  struct stat status{};
  if (innermost_ == nullptr || ::fstat(descriptor, &status) != 0) return false;
  innermost_->sync_inode(status.st_ino);
  return true;
}

void SimulatedDisk::sync_inode(ino_t number) {
  // Replacing a hard-linked file creates and renames a copy with no step but its two syncs.
  const auto get_number = [](const auto& entry) { return entry.second->number; };
  if (!std::ranges::contains(names_, number, get_number)) names_are_stale_ = true;
  record_name_changes();
  const auto named = std::ranges::find(names_, number, get_number);
  if (named != names_.end()) {
    const std::shared_ptr<Inode> inode = named->second;
    run_step("sync " + named->first);
    inode->synced_bytes = read_all_bytes(inode->descriptor);
  } else if (number == get_inode_number(path_)) {
    run_step("sync directory");
    sync_names();
  } else if (number == get_inode_number(parent_.get_path())) {
    run_step("sync parent");
    is_parent_synced_ = true;
  }
}

void SimulatedDisk::sync_names() {
  synced_names_ = names_;
  unsynced_changes_.clear();
}

SimulatedDisk::Names SimulatedDisk::list_names() const {
  Names names;
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(path_.c_str()), ::closedir);
  while (const dirent* entry = stream ? ::readdir(stream.get()) : nullptr) {
    if (entry->d_name[0] == '.') continue;
    const auto known = std::ranges::find(names_, entry->d_ino,
                                         [](const auto& other) { return other.second->number; });
    names[entry->d_name] =
        known != names_.end()
            ? known->second
            : std::make_shared<Inode>(Inode{
                  FileDescriptor(::open((path_ / entry->d_name).c_str(), O_RDONLY | O_CLOEXEC)),
                  entry->d_ino});
  }
  return names;
}

// A step precedes each directory operation, so the listings differ by one operation.
void SimulatedDisk::record_name_changes() {
  if (!std::exchange(names_are_stale_, false)) return;
  const Names before = std::exchange(names_, list_names());
  Names removed = before;
  std::erase_if(removed, [&](const auto& entry) { return names_.contains(entry.first); });
  for (const auto& [name, inode] : names_) {
    const auto old = before.find(name);
    if (old != before.end() && old->second == inode) continue;
    if (const auto moved = std::ranges::find(removed, inode, &Names::value_type::second);
        moved != removed.end()) {
      unsynced_changes_.push_back({moved->first, name, inode});
      removed.erase(moved);
      continue;
    }
    if (old != before.end()) unsynced_changes_.push_back({.from = name});
    unsynced_changes_.push_back({.to = name, .inode = inode});
  }
  for (const auto& entry : removed) unsynced_changes_.push_back({.from = entry.first});
}

}  // namespace ttlstore::test

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved.
extern "C" int fsync(int descriptor) {
  if (ttlstore::test::SimulatedDisk::intercept_sync(descriptor)) return 0;
  return static_cast<int>(::syscall(SYS_fsync, descriptor));
}

extern "C" int fdatasync(int descriptor) {
  if (ttlstore::test::SimulatedDisk::intercept_sync(descriptor)) return 0;
  return static_cast<int>(::syscall(SYS_fdatasync, descriptor));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
