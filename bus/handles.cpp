#include "bus/handles.hpp"

#include <fmt/format.h>

#include "plait/error.hpp"

namespace plait {

Handle Handles::insert(std::any object) {
  const std::scoped_lock lock(mutex_);
  objects_.emplace(++latest_, std::move(object));
  return latest_;
}

std::any Handles::find_any(Handle handle) const {
  const std::scoped_lock lock(mutex_);
  const auto found = objects_.find(handle);
  return found == objects_.end() ? std::any() : found->second;
}

// Objects die outside the lock, since they may hold handles themselves.

void Handles::erase(Handle handle) {
  decltype(objects_)::node_type removed;
  const std::scoped_lock lock(mutex_);
  removed = objects_.extract(handle);
}

void Handles::clear() {
  decltype(objects_) removed;
  const std::scoped_lock lock(mutex_);
  removed.swap(objects_);
}

std::size_t Handles::size() const {
  const std::scoped_lock lock(mutex_);
  return objects_.size();
}

void Handles::refuse(Handle handle) {
  throw Error(ErrorKind::internal,
              fmt::format("handle {} is gone, or holds another kind of object", handle));
}

}  // namespace plait
