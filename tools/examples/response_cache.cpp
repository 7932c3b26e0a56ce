// A desktop application's HTTP cache. It revalidates with ETags, streams bodies of any size, works
// offline, and forgets a user at logout. The origin server runs in this process, on loopback.
#include <httplib.h>

#include <array>
#include <iostream>
#include <thread>

#include <ttlstore/ttlstore.hpp>

using namespace std::chrono_literals;
using namespace ttlstore::literals;

namespace {

// Reads N from "Cache-Control: max-age=N".
std::chrono::seconds get_max_age(const httplib::Response& response) {
  const std::string header = response.get_header_value("Cache-Control");
  return std::chrono::seconds(header.starts_with("max-age=") ? std::stoll(header.substr(8)) : 0);
}

class ResponseCache {
 public:
  struct Response {
    std::optional<ttlstore::ValueReader> body;
    std::string_view source;
  };

  ResponseCache(const char* directory, int port)
      : store_(
            ttlstore::Store::open(directory, {.max_memory = 8_MiB,
                                              .max_disk = 200_MiB,
                                              .eviction = ttlstore::Eviction::allkeys_adaptive})),
        client_("127.0.0.1", port) {}

  Response fetch(const std::string& user, const std::string& path) {
    const std::string key = user + ' ' + path;
    // The reader keeps this version, even if the key is evicted during the request.
    std::optional<ttlstore::ValueReader> cached = store_.open_reader(key, ttlstore::Stale::include);
    if (cached && !cached->info().is_stale) return {std::move(cached), "cached"};

    httplib::Headers headers;
    const std::string cached_etag = cached ? cached->info().metadata : "";
    if (cached) headers.emplace("If-None-Match", cached_etag);
    std::optional<ttlstore::ValueWriter> writer;  // Invisible until the whole body has arrived.
    const httplib::Result result = client_.Get(
        path, headers,
        [&](const httplib::Response& response) {
          if (response.status == 200) writer = store_.open_writer(key, get_max_age(response));
          return true;
        },
        [&](const char* bytes, std::size_t size) {
          if (writer) writer->write({bytes, size});
          return true;
        });

    if (!result || result->status >= 500) return {std::move(cached), "offline"};
    if (result->status == 304) {
      store_.set_metadata(key, cached_etag, get_max_age(*result));
      return {std::move(cached), "revalidated"};
    }
    if (writer) {
      writer->commit(
          {.metadata = result->get_header_value("ETag"), .tags = {user}, .stale_for = 24h});
    } else {
      store_.erase(key);
    }
    return {store_.open_reader(key, ttlstore::Stale::include), "downloaded"};
  }

  std::uint64_t log_out(const std::string& user) {
    const std::uint64_t erased_count = store_.erase_by_tag(user);
    store_.compact();  // Otherwise their bytes leave the files within Options::purge_after.
    return erased_count;
  }

 private:
  ttlstore::Store store_;
  httplib::Client client_;
};

// Serves a page that must be revalidated each time, and a video that is fresh for an hour.
class Origin {
 public:
  Origin() {
    server_.Get("/feed", [](const httplib::Request& request, httplib::Response& response) {
      response.set_header("Cache-Control", "max-age=0");
      response.set_header("ETag", "\"v1\"");
      response.status = request.get_header_value("If-None-Match") == "\"v1\"" ? 304 : 200;
      if (response.status == 200) response.set_content("<h1>Today</h1>", "text/html");
    });
    server_.Get("/video", [](const httplib::Request&, httplib::Response& response) {
      response.set_header("Cache-Control", "max-age=3600");
      response.set_content_provider(32_MiB, "video/mp4",
                                    [](std::size_t, std::size_t, httplib::DataSink& sink) {
                                      return sink.write(std::string(64_KiB, 'v').data(), 64_KiB);
                                    });
    });
    port_ = server_.bind_to_any_port("127.0.0.1");
    if (port_ < 0) throw std::runtime_error("cannot listen on 127.0.0.1");
    thread_ = std::thread([this] { server_.listen_after_bind(); });
    while (!server_.is_running()) std::this_thread::yield();
  }

  ~Origin() {
    server_.stop();
    thread_.join();
  }

  [[nodiscard]] int get_port() const { return port_; }

 private:
  httplib::Server server_;
  int port_ = 0;
  std::thread thread_;
};

void print_response(ResponseCache& cache, const std::string& user, const std::string& path) {
  const auto [body, source] = cache.fetch(user, path);
  std::uint64_t size = 0;
  std::array<char, 64_KiB> buffer{};
  while (body && size < body->size()) size += body->read(size, buffer);
  std::cout << user << ' ' << path << ": " << source << ", "
            << (body ? std::to_string(size) + " bytes" : "no copy") << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: response_cache DIR");
  std::optional<Origin> origin(std::in_place);
  ResponseCache cache(argv[1], origin->get_port());
  for (const char* path : {"/feed", "/feed", "/video", "/video"})
    print_response(cache, "ada", path);
  print_response(cache, "bob", "/feed");

  origin.reset();
  print_response(cache, "ada", "/feed");
  std::cout << "ada logs out: " << cache.log_out("ada") << " responses erased\n";
  print_response(cache, "ada", "/feed");
  print_response(cache, "bob", "/feed");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
