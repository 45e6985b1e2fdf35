#pragma once

#include <string>
#include <string_view>

namespace plait::cuda {

/// A shared library that stays loaded for good.
class Library {
 public:
  Library(void* handle, std::string title) : handle_(handle), title_(std::move(title)) {}

  /// Throws if it is too old to have the symbol.
  template <class Function>
  Function* find(const char* symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }

 private:
  void* address_of(const char* symbol) const;

  void* handle_;
  std::string title_;
};

/// The newest `lib<stem>.so` of CUDA's toolkit that is not too new for the driver. It looks where
/// the loader does, in PyPI's packages beside any loaded library, and in `CUDA_HOME` or
/// /usr/local/cuda. `package` is as in `nvidia-<package>`.
Library open_toolkit_library(std::string_view stem, std::string_view package, int driver_version);

}  // namespace plait::cuda
