struct Context {
  std::string download(const std::string& address) { return "the page at " + address; }

  ttlstore::Store store = ttlstore::Store::open("cache");
  std::string url = "https://example.com/";
};
