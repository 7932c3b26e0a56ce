struct Context {
  static void log_warning(std::uint64_t, bool) {}

  ttlstore::Options options;
};
