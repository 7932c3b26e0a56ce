// Encodes Python's plain data with its types. docs/formats.md describes the bytes.
#pragma once

#include "bindings/python/native/conversions.hpp"

namespace ttlstore::python {

// Only the caller's setting decides whether stored bytes are unpickled.
enum class Pickle : bool { reject, allow };

// Equal sets have the same encoding. Throws TypeError for a type that needs pickle.
void append_data(std::string& out, nb::handle object, Pickle pickle);

// Runs no code under Pickle::reject. Throws ValueError if `bytes` is malformed.
[[nodiscard]] nb::object decode_data(std::string_view bytes, Pickle pickle);

// A str as UTF-8, in which a lone surrogate is allowed.
void append_text(std::string& out, nb::handle text);
[[nodiscard]] nb::object decode_text(std::string_view bytes);

}  // namespace ttlstore::python
