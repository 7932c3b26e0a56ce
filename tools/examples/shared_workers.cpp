// A server that opens its cache and then forks workers, which all read and write it.
#include <sys/wait.h>
#include <unistd.h>

#include <iostream>

#include <ttlstore/ttlstore.hpp>

using namespace std::chrono_literals;

namespace {

constexpr int kWorkerCount = 4;
constexpr int kRequestsPerWorker = 250;

void serve_requests(ttlstore::Store& cache) {
  // However many workers miss at once, one of them renders the page.
  const auto render_page = [&] {
    cache.increment("renders");
    return "<h1>Home</h1>";
  };
  for (int request = 0; request < kRequestsPerWorker; ++request) {
    cache.get_or_compute("page:home", render_page, 5min);
    cache.increment("requests");
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: shared_workers DIR");
  auto cache = ttlstore::Store::open(argv[1]);
  for (int worker = 0; worker < kWorkerCount; ++worker) {
    if (::fork() != 0) continue;
    serve_requests(cache);
    return 0;
  }
  while (::wait(nullptr) > 0) continue;
  std::cout << cache.get("requests").value_or("0") << " requests, "
            << cache.get("renders").value_or("0") << " render\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
