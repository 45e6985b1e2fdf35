#pragma once

#include <memory>

#include "plait/error.hpp"

namespace plait {

/// Inside a `catch`: whatever was caught, as an `Error`.
Error current_error();

/// Copies of an exception share their text, under a count that TSan cannot see. This one has its
/// own.
inline Error copy_of(const Error& error) { return {error.kind(), error.what()}; }

/// An error that several threads will each throw a `copy_of`. Null means none.
using SharedError = std::shared_ptr<const Error>;

inline SharedError share(const Error& error) {
  return std::make_shared<const Error>(copy_of(error));
}

}  // namespace plait
