#pragma once

#include <any>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>

namespace plait {

using Handle = std::uint64_t;

/// The objects that messages refer to. A handle is never 0 and never used twice. Thread-safe.
class Handles {
 public:
  template <class T>
  Handle put(std::shared_ptr<T> object) {
    return insert(std::move(object));
  }

  /// Null unless the handle holds a `T`.
  template <class T>
  std::shared_ptr<T> find(Handle handle) const {
    const std::any object = find_any(handle);
    const auto* typed = std::any_cast<std::shared_ptr<T>>(&object);
    return typed != nullptr ? *typed : nullptr;
  }

  /// These throw unless the handle holds a `T`.
  template <class T>
  std::shared_ptr<T> get(Handle handle) const {
    std::shared_ptr<T> object = find<T>(handle);
    if (!object) refuse(handle);
    return object;
  }

  template <class T>
  std::shared_ptr<T> take(Handle handle) {
    std::shared_ptr<T> object = get<T>(handle);
    erase(handle);
    return object;
  }

  void erase(Handle handle);
  void clear();
  [[nodiscard]] std::size_t size() const;

 private:
  Handle insert(std::any object);
  std::any find_any(Handle handle) const;
  [[noreturn]] static void refuse(Handle handle);

  mutable std::mutex mutex_;
  std::unordered_map<Handle, std::any> objects_;
  Handle latest_ = 0;
};

}  // namespace plait
