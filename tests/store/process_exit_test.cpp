// Stores that are used while thread_locals and statics are being destroyed.
#include <malloc.h>

#include <cstdlib>
#include <thread>

#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

class ProcessExitTest : public StoreTest {
 protected:
  // Reads and writes the store in its destructor, and aborts on a wrong result.
  struct LateUser {
    Store* store;

    ~LateUser() {
      if (store->get("compressed") != make_value()) std::abort();
      store->set("late", make_value(), jittered(1h));
      store->compact();
      if (store->get("late") != make_value()) std::abort();
    }
  };

  static std::string make_value() {
    return make_random_bytes(1, 50'000) + std::string(50'000, 'v');
  }

  // For a child process. The store is never closed or destroyed.
  Store* open_leaked_store() {
    ::mallopt(M_PERTURB, 0x5a);  // free() overwrites memory, so a use after free fails.
    static auto* const store = new Store(Store::open(dir));
    store->set("compressed", make_value());
    store->compact();
    return store;
  }

  [[noreturn]] void exit_with_static_user() {
    static const LateUser user{open_leaked_store()};
    std::thread([store = user.store] {
      while (store->get("compressed") == make_value()) store->set("busy", "v", 1ms);
      std::abort();
    }).detach();
    std::exit(user.store->get("compressed") == make_value() ? 0 : 1);
  }

  [[noreturn]] void exit_after_thread_local_user() {
    std::thread([store = open_leaked_store()] {
      thread_local const LateUser user{store};
      std::ignore = user.store->get("compressed");
    }).join();
    std::_Exit(0);
  }
};

TEST_F(ProcessExitTest, StaticDestructorCanUseStoreWhileThreadsRun) {
  EXPECT_EXIT(exit_with_static_user(), ::testing::ExitedWithCode(0), "");
  EXPECT_TRUE(Store::open(dir).get("late") == make_value());
}

TEST_F(ProcessExitTest, ThreadLocalDestructorCanUseStore) {
  EXPECT_EXIT(exit_after_thread_local_user(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace ttlstore::test
