#include "platform/socket_options.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace ttlstore {

std::size_t get_max_socket_path_size() { return sizeof(sockaddr_un::sun_path) - 1; }

void set_tcp_ack_timeout(NativeHandle socket, std::chrono::milliseconds timeout) {
  const auto value = static_cast<unsigned>(timeout.count());
  ::setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &value, sizeof value);
}

}  // namespace ttlstore
