#include "net/address.hpp"

#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

using net::parse_address;

TEST(AddressTest, FormatsEachFormCanonically) {
  for (const auto& [text, name] : std::initializer_list<std::pair<const char*, const char*>>{
           {"ttlstore://cache.example", "ttlstore://cache.example:6379"},
           {"ttlstores://10.0.0.1:7000/", "ttlstores://10.0.0.1:7000"},
           {"REDIS://[::1]:65535/0", "redis://[::1]:65535"},
           {"valkeys://ann:secret@[fe80::1%eth0]/3", "rediss://[fe80::1%eth0]:6379/3"},
           {"redis+unix://:secret@/run/redis.sock", "redis+unix:///run/redis.sock"},
           {"ttlstore+unix:///run/a@b", "ttlstore+unix:///run/a@b"}}) {
    EXPECT_TRUE(net::is_address(text));
    EXPECT_EQ(parse_address(text).get_name(), name);
  }
  EXPECT_FALSE(net::is_address("cache:6379"));
}

TEST(AddressTest, ParsesArbitraryBytesInCredentials) {
  const net::Address address = parse_address("redis://a%3Ab:p@:/?%25%00@host");
  EXPECT_EQ(address.user, "a:b");
  EXPECT_EQ(address.password, std::string("p@:/?%\0", 7));
  EXPECT_EQ(address.host, "host");
  EXPECT_EQ(parse_address("redis://ann@host").password, std::nullopt);
}

TEST(AddressTest, ExposesPasswordOnlyToRemoteHostWithoutTls) {
  for (const char* text : {"redis://:p@cache.example", "ttlstore://:p@192.0.2.1",
                           "ttlstore://:p@127.example", "ttlstore://:p@[2001:db8::1]"}) {
    EXPECT_TRUE(parse_address(text).exposes_password()) << text;
  }
  for (const char* text :
       {"redis://cache.example", "rediss://:p@cache.example", "redis://:p@localhost",
        "redis://:p@127.0.0.2", "redis://:p@[::1]", "redis+unix://:p@/run/redis.sock"}) {
    EXPECT_FALSE(parse_address(text).exposes_password()) << text;
  }
}

TEST(AddressTest, ErrorNamesCauseWithoutQuotingInput) {
  for (const auto& [text, cause] : std::initializer_list<std::pair<std::string, const char*>>{
           {"http://:secret@host", "invalid scheme"},
           {"secret", "invalid scheme"},
           {"redis://:secret@", "host"},
           {"redis://:secret@a b", "host"},
           {"redis://ann:secret", "port"},
           {"redis://host:0", "port"},
           {"redis://host:65536", "port"},
           {"redis://[::1]6379", "port"},
           {"redis://::1", "brackets"},
           {"redis://[::1", "brackets"},
           {"redis://:secret%@host", "%25"},
           {"redis://:secret%4@host", "%25"},
           {"redis://host/secret", "database"},
           {"redis://host?password=secret", "options"},
           {"ttlstore://host/1", "only database 0"},
           {"redis+unix://secret", "absolute"},
           {"redis+unix:///" + std::string(200, 'x'), "too long"}}) {
    const auto parse = [&address = text] { std::ignore = parse_address(address); };
    EXPECT_TRUE(throws_error(parse, Errc::invalid_argument, cause)) << text;
    EXPECT_FALSE(throws_error(parse, Errc::invalid_argument, "secret")) << text;
  }
}

}  // namespace
}  // namespace ttlstore::test
