#include "file/scratch_directory.hpp"

#include <map>

#include "base/mutex.hpp"
#include "file/directory_wrapper.hpp"

namespace ttlstore {
namespace {

class ScratchFile final : public FileWrapper {
 public:
  using FileWrapper::FileWrapper;

  void sync() override {}
  void start_writeback(std::uint64_t) override {}
  void verify_linked() const override {}
};

class ScratchDirectory final : public DirectoryWrapper {
 public:
  explicit ScratchDirectory(std::unique_ptr<Directory> host)
      : DirectoryWrapper(std::move(host)), path_(DirectoryWrapper::get_path() / "(scratch)") {}

  [[nodiscard]] const std::filesystem::path& get_path() const override { return path_; }

  [[nodiscard]] std::vector<FileEntry> find_files(const NameFilter& matches) const override {
    const ScopedLock lock(mutex_);
    std::vector<FileEntry> entries;
    for (const auto& [name, file] : files_) {
      if (matches(name)) entries.push_back({name, file->size(), file->size()});
    }
    return entries;
  }

  [[nodiscard]] std::optional<FileStatus> find_status(const std::string& name) const override {
    const ScopedLock lock(mutex_);
    const auto found = files_.find(name);
    return found == files_.end() ? std::nullopt : std::optional(found->second->get_status());
  }

  std::unique_ptr<File> open(const std::string& name, Access) override {
    const ScopedLock lock(mutex_);
    const auto found = files_.find(name);
    return found == files_.end() ? nullptr : std::make_unique<ScratchFile>(found->second);
  }

  std::unique_ptr<File> create(const std::string& name) override {
    const ScopedLock lock(mutex_);
    return std::make_unique<ScratchFile>(files_[name] = DirectoryWrapper::create_anonymous());
  }

  std::unique_ptr<File> create_anonymous() override {
    const std::shared_ptr<File> file = DirectoryWrapper::create_anonymous();
    const ScopedLock lock(mutex_);
    anonymous_files_[file->get_descriptor()] = file;
    return std::make_unique<ScratchFile>(file);
  }

  // Copies only a file that this directory did not create.
  void link(const File& file, const std::string& name) override {
    ScopedLock lock(mutex_);
    if (std::shared_ptr<File> shared = anonymous_files_[file.get_descriptor()].lock()) {
      files_[name] = std::move(shared);
      return;
    }
    lock.unlock();
    create(name)->write(0, file.map(Access::read).view());
  }

  void remove(const std::string& name) override {
    const ScopedLock lock(mutex_);
    files_.erase(name);
  }

  void rename(const std::string& from, const std::string& to) override {
    const ScopedLock lock(mutex_);
    files_[to] = files_.at(from);
    files_.erase(from);
  }

  void sync() override {}
  void verify_location() const override {}
  std::unique_ptr<File> open_in_place(const std::string& name) override {
    return open(name, Access::write);
  }

  bool try_lock(LockMode) override { return true; }
  void unlock() override {}

 private:
  const std::filesystem::path path_;
  mutable Mutex mutex_;
  std::map<std::string, std::shared_ptr<File>> files_ TTLSTORE_GUARDED_BY(mutex_);
  std::map<NativeHandle, std::weak_ptr<File>> anonymous_files_ TTLSTORE_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Directory> open_scratch_directory(std::unique_ptr<Directory> host) {
  return std::make_unique<ScratchDirectory>(std::move(host));
}

}  // namespace ttlstore
