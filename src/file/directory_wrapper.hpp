// Base classes for decorators. They forward every call to `inner`, except that write_pieces() calls
// write(), so that a decorator that overrides only write() sees every write.
#pragma once

#include "platform/directory.hpp"

namespace ttlstore {

class FileWrapper : public File {
 public:
  explicit FileWrapper(std::shared_ptr<File> inner) : inner_(std::move(inner)) {}

  void allocate(std::uint64_t size) override { inner_->allocate(size); }
  void truncate(std::uint64_t size) override { inner_->truncate(size); }
  void write(std::uint64_t offset, std::string_view bytes) override {
    inner_->write(offset, bytes);
  }
  void disable_copy_on_write() noexcept override { inner_->disable_copy_on_write(); }
  void sync() override { inner_->sync(); }
  void start_writeback(std::uint64_t end_offset) override { inner_->start_writeback(end_offset); }
  [[nodiscard]] std::uint64_t size() const override { return inner_->size(); }
  void touch() noexcept override { inner_->touch(); }
  [[nodiscard]] std::filesystem::path get_path() const override { return inner_->get_path(); }
  [[nodiscard]] FileStatus get_status() const override { return inner_->get_status(); }
  [[nodiscard]] NativeHandle get_descriptor() const override { return inner_->get_descriptor(); }
  void call_with_path(const PathCallback& callback) override { inner_->call_with_path(callback); }
  bool break_hard_links() override { return inner_->break_hard_links(); }
  [[nodiscard]] bool is_mapped_write_safe() const override {
    return inner_->is_mapped_write_safe();
  }
  void prevent_recycling() override { inner_->prevent_recycling(); }
  [[nodiscard]] bool is_recyclable() const override { return inner_->is_recyclable(); }
  void verify_linked() const override { inner_->verify_linked(); }
  [[nodiscard]] MemoryMapping map(Access access) const override { return inner_->map(access); }

 private:
  std::shared_ptr<File> inner_;
};

class DirectoryWrapper : public Directory {
 public:
  explicit DirectoryWrapper(std::unique_ptr<Directory> inner) : inner_(std::move(inner)) {}

  [[nodiscard]] const std::filesystem::path& get_path() const override {
    return inner_->get_path();
  }
  [[nodiscard]] FileSystem get_file_system() const override { return inner_->get_file_system(); }
  [[nodiscard]] bool has_reflinks() const override { return inner_->has_reflinks(); }
  [[nodiscard]] std::uint64_t get_free_bytes() const override { return inner_->get_free_bytes(); }
  [[nodiscard]] std::vector<FileEntry> find_files(const NameFilter& matches) const override {
    return inner_->find_files(matches);
  }
  [[nodiscard]] std::unique_ptr<Directory> reopen() const override { return inner_->reopen(); }
  void call_with_path(const PathCallback& callback) const override {
    inner_->call_with_path(callback);
  }
  [[nodiscard]] std::optional<FileStatus> find_status(const std::string& name) const override {
    return inner_->find_status(name);
  }
  std::unique_ptr<File> open(const std::string& name, Access access) override {
    return inner_->open(name, access);
  }
  std::unique_ptr<File> open_in_place(const std::string& name) override {
    return inner_->open_in_place(name);
  }
  std::unique_ptr<File> create(const std::string& name) override { return inner_->create(name); }
  std::unique_ptr<File> create_anonymous() override { return inner_->create_anonymous(); }
  void link(const File& file, const std::string& name) override { inner_->link(file, name); }
  void remove(const std::string& name) override { inner_->remove(name); }
  void rename(const std::string& from, const std::string& to) override { inner_->rename(from, to); }
  void sync() override { inner_->sync(); }
  void verify_location() const override { inner_->verify_location(); }
  bool try_lock(LockMode mode) override { return inner_->try_lock(mode); }
  void unlock() override { inner_->unlock(); }
  [[nodiscard]] std::optional<int> find_lock_holder() const override {
    return inner_->find_lock_holder();
  }

 private:
  std::unique_ptr<Directory> inner_;
};

}  // namespace ttlstore
