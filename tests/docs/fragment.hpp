// Declarations available to every C++ fragment of the manual.
#pragma once

#include <fstream>
#include <sstream>
#include <stdexcept>
#include <thread>

#include <ttlstore/ttlstore.hpp>

using namespace std::literals;
using namespace ttlstore::literals;

// Thrown by a Context to end a fragment that loops forever.
struct StopExample {};

inline void expect(bool condition, const char* message) {
  if (!condition) throw std::logic_error(message);
}

template <class Fragment>
int run_fragment() try {
  Fragment().run();
  return 0;
} catch (const StopExample&) {
  return 0;
}
