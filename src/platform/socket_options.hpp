// Socket options and limits that Asio does not expose. Only the programs link these functions.
#pragma once

#include <chrono>
#include <cstddef>

#include "platform/file_descriptor.hpp"

namespace ttlstore {

// The maximum length of a Unix socket's path, without the terminating NUL.
[[nodiscard]] std::size_t get_max_socket_path_size();

// Makes a TCP connection fail once sent data has been unacknowledged for `timeout`. Has no effect
// on a Unix socket.
void set_tcp_ack_timeout(NativeHandle socket, std::chrono::milliseconds timeout);

}  // namespace ttlstore
