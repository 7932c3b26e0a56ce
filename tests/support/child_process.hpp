#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <exception>
#include <functional>

namespace ttlstore::test {

// Whether `predicate` returns true in a forked child, with no exception and no failed expectation.
[[nodiscard]] inline bool check_in_child(const std::function<bool()>& predicate) {
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child == 0) {
    bool result = false;
    try {
      result = predicate();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    std::fflush(nullptr);
    ::_exit(result && !::testing::Test::HasFailure() ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  return status == 0;
}

// Runs `body` in a forked child, and fails the test if it fails there.
inline void run_in_child_process(const std::function<void()>& body) {
  EXPECT_TRUE(check_in_child([&] {
    body();
    return true;
  }));
}

}  // namespace ttlstore::test
