#pragma once

#include <cstdint>
#include <functional>
#include <thread>

namespace ttlstore {

// Starts a thread with asynchronous signals blocked, so that they reach the application's threads.
[[nodiscard]] std::thread start_thread(const char* name, std::move_only_function<void()> body);

// The index of the calling thread's core. The thread may migrate at any time.
[[nodiscard]] std::uint32_t get_current_core();

}  // namespace ttlstore
