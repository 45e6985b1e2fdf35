#pragma once

#include <nanobind/nanobind.h>

#include "plait/store.hpp"

namespace plait::python {

/// A Python object with `set(key, value)`, and a `get(key)` that gives `None` for a missing key.
/// Make it with the GIL and use it without. What the object raises stays set on the thread.
class ObjectStore : public Store {
 public:
  explicit ObjectStore(nanobind::handle object);

  void set(const std::string& key, const std::string& value) override;
  std::optional<std::string> get(const std::string& key,
                                 std::chrono::milliseconds timeout) override;

 private:
  std::optional<std::string> look_up(const std::string& key);

  nanobind::handle object_;
  /// A store of `torch.distributed`, whose `get` waits, so that `check` must be asked first.
  bool get_waits_;
};

}  // namespace plait::python
