#include "support/hooked_directory.hpp"

#include "base/error.hpp"
#include "file/directory_wrapper.hpp"

namespace ttlstore::test {
namespace {

class HookedFile final : public FileWrapper {
 public:
  HookedFile(std::unique_ptr<File> file, std::string name, Hooks& hooks)
      : FileWrapper(std::move(file)), name_(std::move(name)), hooks_(hooks) {}

  void allocate(std::uint64_t size) override {
    hooks_.run_before("allocate " + name_);
    FileWrapper::allocate(size);
  }
  void truncate(std::uint64_t size) override {
    hooks_.run_before("truncate " + name_);
    FileWrapper::truncate(size);
  }
  void write(std::uint64_t offset, std::string_view bytes) override {
    hooks_.run_before("write " + name_);
    FileWrapper::write(offset, bytes);
  }
  void sync() override {
    hooks_.run_before("sync " + name_);
    FileWrapper::sync();
  }

 private:
  std::string name_;
  Hooks& hooks_;
};

class HookedDirectory final : public DirectoryWrapper {
 public:
  HookedDirectory(std::unique_ptr<Directory> directory, std::shared_ptr<Hooks> hooks)
      : DirectoryWrapper(std::move(directory)), hooks_(std::move(hooks)) {}

  [[nodiscard]] FileSystem get_file_system() const override {
    return hooks_->file_system.value_or(DirectoryWrapper::get_file_system());
  }
  std::unique_ptr<File> open(const std::string& name, Access access) override {
    return wrap_file(DirectoryWrapper::open(name, access), name);
  }
  std::unique_ptr<File> open_in_place(const std::string& name) override {
    return wrap_file(DirectoryWrapper::open_in_place(name), name);
  }
  std::unique_ptr<File> create(const std::string& name) override {
    hooks_->run_before("create " + name);
    return wrap_file(DirectoryWrapper::create(name), name);
  }
  void link(const File& file, const std::string& name) override {
    hooks_->run_before("link " + name);
    DirectoryWrapper::link(file, name);
  }
  void remove(const std::string& name) override {
    hooks_->run_before("remove " + name);
    DirectoryWrapper::remove(name);
  }
  void rename(const std::string& from, const std::string& to) override {
    hooks_->run_before("rename " + from);
    DirectoryWrapper::rename(from, to);
  }
  void sync() override {
    hooks_->run_before("sync directory");
    DirectoryWrapper::sync();
  }

 private:
  std::unique_ptr<File> wrap_file(std::unique_ptr<File> file, const std::string& name) {
    return file ? std::make_unique<HookedFile>(std::move(file), name, *hooks_) : nullptr;
  }

  std::shared_ptr<Hooks> hooks_;
};

}  // namespace

void Hooks::set(Hook hook) {
  const std::lock_guard lock(mutex_);
  hook_ = hook ? std::make_shared<Hook>(std::move(hook)) : nullptr;
}

void Hooks::set_once(const std::string& verb, const std::string& suffix,
                     std::function<void()> action) {
  set([this, verb, suffix, action = std::move(action)](const std::string& step) {
    if (!step.starts_with(verb) || !step.ends_with(suffix)) return;
    set({});
    action();
  });
}

void Hooks::inject_error(const std::string& verb, const std::string& suffix, int error_number) {
  set([=](const std::string& step) {
    if (step.starts_with(verb) && step.ends_with(suffix))
      throw make_system_error(error_number, step);
  });
}

void Hooks::run_before(const std::string& step) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Hook> hook = hook_;
  lock.unlock();
  if (hook) (*hook)(step);
}

std::unique_ptr<Directory> wrap_with_hooks(std::unique_ptr<Directory> directory,
                                           std::shared_ptr<Hooks> hooks) {
  return std::make_unique<HookedDirectory>(std::move(directory), std::move(hooks));
}

}  // namespace ttlstore::test
