// The `ttlstore` program's terminal output and write errors.
#include "tools/cli_fixture.hpp"

namespace ttlstore::test {
namespace {

using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::Not;

// An escape sequence, DEL, C1's CSI and a right-to-left override.
constexpr const char* kControls = "\x1b[2J\x7f\xc2\x9b\xe2\x80\xae";
constexpr const char* kEscaped = R"(\x1b[2J\x7f\xc2\x9b\xe2\x80\xae)";

TEST_F(CliTest, GetEscapesAndEndsTheLineOnlyOnATerminal) {
  const std::string value = std::string("café\n\t\xff") + kControls;
  open().set("k", value);
  EXPECT_EQ(run_on_terminal(make_command({"get", "k"})),
            make_success(std::string("café\n\t\\xff") + kEscaped + "\n"));
  EXPECT_EQ(run({"get", "k"}), make_success(value));
}

TEST_F(CliTest, GetDoesNotEscapeCharacterThatSpansTwoReads) {
  const std::string value = std::string(1_MiB - 2, 'v') + "€";
  open().set("k", value);
  EXPECT_TRUE(run_on_terminal(make_command({"get", "k"})) == make_success(value + "\n"));
}

TEST_F(CliTest, TtlPrintsDurationAndDeadlineOnTerminal) {
  open().set("k", "v", kYear2100);
  EXPECT_THAT(run_on_terminal(make_command({"ttl", "k"})).out,
              MatchesRegex(R"([0-9]+ \([0-9]+w.*, until 2100-01-01T00:00:00.000Z\).)"));
}

TEST_F(CliTest, QuotesKeysOnTerminalsAndPipes) {
  open().set(kControls, "v");
  const std::string quoted = std::string("$'") + kEscaped + "'";
  EXPECT_EQ(run_on_terminal(make_command({"keys"})), make_success(quoted + "\n"));
  EXPECT_EQ(run({"keys"}), make_success(quoted + "\n"));
  EXPECT_EQ(run_on_terminal(make_command({"log"})),
            make_success("1 SET " + quoted + " (1 B, no deadline)\n"));
}

TEST_F(CliTest, QuotedKeyIsValidBashSyntax) {
  open().set(std::string("it's a\\b\n\xff") + "0" + kControls, "found");
  const std::string pasted = "\"$@\" " + run({"keys"}).out;
  ArgumentList arguments = wrap_in_shell(pasted, make_command({"get"}));
  arguments.front() = "/bin/bash";
  EXPECT_EQ(run_process(arguments), make_success("found"));
}

TEST_F(CliTest, JsonEscapesControlCharacters) {
  open().set(kControls, "\xff");
  const std::string key = R"("key":"\u001b[2J\u007f\u009b\u202e")";
  EXPECT_EQ(run_on_terminal(make_command({"keys", "--json"})), make_success("{" + key + "}\n"));
  EXPECT_EQ(run_on_terminal(make_command({"log", "--json"})),
            make_success(R"({"seq":1,"op":"SET",)" + key + R"(,"value_base64":"/w=="})" + "\n"));
}

TEST_F(CliTest, MessagesEscapeControlCharacters) {
  open().close();
  const std::string program = get_program_path("ttlstore");
  for (const ArgumentList& arguments :
       {make_command({"get", kControls}), make_command({"expire", "k", kControls}),
        make_command({"stats", kControls}), ArgumentList{program, kControls},
        ArgumentList{program, "stats", temp_directory.get_path() / kControls}}) {
    EXPECT_THAT(run_on_terminal(arguments), FieldsAre(Not(0), HasSubstr(kEscaped), ""));
  }
}

TEST_F(CliTest, FailsWhenOutputCannotBeWritten) {
  Store store = open();
  store.set("small", "v");
  store.set("large", std::string(1_MiB, 'v'));
  for (const ArgumentList& arguments : std::vector<ArgumentList>{
           {"get", "small"}, {"get", "large"}, {"keys"}, {"stats"}, {"log"}, {"get", "--help"}}) {
    EXPECT_THAT(run_process(wrap_in_shell(R"("$@" >/dev/full)", make_command(arguments))),
                fails_with("standard output: No space left on device"));
  }
  EXPECT_THAT(run_process(wrap_in_shell(R"("$@" >&-)", make_command({"get", "small"}))),
              fails_with("cannot write to standard output"));
}

TEST_F(CliTest, FailsWhenTheStoreCannotBeWritten) {
  open().set("k", "old");
  const std::string script = R"(ulimit -f 2048 && head -c 8000000 /dev/urandom | "$@")";
  EXPECT_THAT(run_process(wrap_in_shell(script, make_command({"set", "k"}))),
              fails_with("File too large"));
  EXPECT_EQ(run({"get", "k"}), make_success("old"));
}

}  // namespace
}  // namespace ttlstore::test
