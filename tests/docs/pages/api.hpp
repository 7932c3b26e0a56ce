struct Context {
  Context() {
    store.set("stock", "1");
    store.set("session:1", "alice");
  }

  std::string download(const std::string& address) { return "the page at " + address; }
  void send(std::string_view bytes) { expect(bytes == "header,frames", "a different value"); }
  void use(const std::string& key) { expect(key == "session:1", "a key that does not match"); }

  ttlstore::Options options;
  ttlstore::Store store = ttlstore::Store::open("cache");
  std::string url = "https://example.com/";
};
