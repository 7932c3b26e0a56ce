#include "net/password.hpp"

#include <cstdlib>

#include "base/scope_exit.hpp"
#include "support/contents.hpp"

namespace ttlstore::test {
namespace {

constexpr const char* kVariable = "TTLSTORE_TEST_PASSWORD";

std::optional<std::string> load_from_file(std::string_view bytes) {
  const TempDirectory scratch;
  transfer::write_file(scratch.get_path() / "password", bytes);
  return net::load_password(scratch.get_path() / "password", kVariable);
}

TEST(PasswordTest, AcceptsAnyLineEndingAndByteOrderMark) {
  for (const char* saved :
       {"p w", "p w\n", "p w\r\n", "p w\r", "\np w\n\n", " \np w\n \t\n", "\xef\xbb\xbfp w\r\n"}) {
    EXPECT_EQ(load_from_file(saved), "p w");
  }
}

TEST(PasswordTest, RejectsAmbiguousOrUnreadableFile) {
  EXPECT_ERROR(load_from_file(""), Errc::invalid_argument, "no password");
  EXPECT_ERROR(load_from_file(" \r\n"), Errc::invalid_argument, "no password");
  EXPECT_ERROR(load_from_file("# Ours\npw\n"), Errc::invalid_argument, "multiple lines");
  EXPECT_ERROR(load_from_file("pw \n"), Errc::invalid_argument, "space");
  EXPECT_ERROR(load_from_file("\tpw"), Errc::invalid_argument, "space");
  EXPECT_ERROR(load_from_file({"\xff\xfep\0w\0", 6}), Errc::invalid_argument, "UTF-16");
  EXPECT_ERROR(net::load_password("/dev/zero", kVariable), Errc::invalid_argument, "too long");
  EXPECT_ERROR(net::load_password("/", kVariable), make_error_code(std::errc::is_a_directory),
               "password file");
  EXPECT_ERROR(net::load_password(TempDirectory().get_path() / "none", kVariable),
               make_error_code(std::errc::no_such_file_or_directory), "password file");
}

TEST(PasswordTest, FallsBackToEnvironmentVariable) {
  EXPECT_EQ(net::load_password({}, kVariable), std::nullopt);
  const ScopeExit unset([] { ::unsetenv(kVariable); });
  ::setenv(kVariable, "inherited", 1);
  EXPECT_EQ(net::load_password({}, kVariable), "inherited");
  EXPECT_EQ(load_from_file("saved"), "saved");
  ::setenv(kVariable, "", 1);
  EXPECT_ERROR(net::load_password({}, kVariable), Errc::invalid_argument, kVariable);
}

}  // namespace
}  // namespace ttlstore::test
