// A primary with two writes, and a snapshot, a position and a chunk from between them.
struct Context {
  Context() {
    auto primary = ttlstore::Store::open("primary");
    primary.set("theme", "dark");
    auto seed = ttlstore::Snapshot::take(primary, {.for_replica = true});
    saved = position = seed.info().position;
    seed.write(in);
    primary.set("theme", "light");
  }

  void handle(const ttlstore::Change& change) {
    expect(change.value == "light", "a change from before the position");
    throw StopExample();
  }

  void send(std::string_view) { throw StopExample(); }

  std::string receive() {
    return std::string(ttlstore::Feed::open("primary", position).next_chunk().value());
  }

  ttlstore::Position position;
  ttlstore::Position saved;
  std::stringstream in;
  std::stringstream out;
  ttlstore::Replica replica = ttlstore::Replica::open("far");
};
