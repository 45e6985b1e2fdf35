#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "apps/hccl/boundary.hpp"

namespace plait::hccl {

/// The objects behind one kind of handle. A handle is no address, but a mark for its kind, a serial
/// number and a slot's index, so a stale or foreign one is known without following it. Each slot
/// has its own lock and cache line, so ranks that are threads share nothing here.
///
/// It starts as zeros and has no destructor, so a static one serves at any time of a program's
/// life. `Object` has a `handle_name` for errors, and a `handle_mark` that is not zero.
///
/// Thread safety: any method, from any thread, at any time.
template <class Object>
class HandleTable {
 public:
  /// The sole use of an object, for as long as this lives.
  struct Locked {
    Object* operator->() const { return object; }

    std::unique_lock<std::mutex> lock;
    Object* object;
  };

  void* add(std::unique_ptr<Object> object) {
    for (std::uintptr_t index = 0; index < capacity; ++index) {
      Slot& slot = slots_[index];
      if (slot.taken.load() || slot.taken.exchange(true)) continue;
      const std::scoped_lock lock(slot.mutex);
      slot.object = object.release();
      slot.handle = (std::uintptr_t{Object::handle_mark} << 56U) + (++serial_ * capacity) + index;
      return std::bit_cast<void*>(slot.handle);
    }
    throw Refusal(HCCL_E_UNAVAIL, fmt::format("this process has {} {} handles; destroy some",
                                              capacity, Object::handle_name));
  }

  /// Its `object` is null unless the handle is a live one of this table.
  Locked find(void* handle) {
    Slot& slot = slot_of(handle);
    std::unique_lock lock(slot.mutex);
    const bool is_live = slot.handle == reinterpret_cast<std::uintptr_t>(handle);
    return {std::move(lock), is_live ? slot.object : nullptr};
  }

  /// Like `find`, but refuses a bad handle.
  Locked get(void* handle) {
    Locked found = find(non_null(handle, Object::handle_name));
    require(found.object != nullptr, "the {} {} has been destroyed, or never was one",
            Object::handle_name, handle);
    return found;
  }

  std::unique_ptr<Object> remove(void* handle) {
    const Locked found = get(handle);
    return vacate(slot_of(handle));
  }

  /// Spares an object that is locked, perhaps by the very thread whose signal handler calls this.
  void destroy_unlocked() {
    for (Slot& slot : slots_) {
      if (!slot.taken.load()) continue;
      const std::unique_lock lock(slot.mutex, std::try_to_lock);
      if (lock && slot.object != nullptr) vacate(slot);
    }
  }

 private:
  static constexpr std::uintptr_t capacity = 16384;

  struct alignas(64) Slot {
    std::mutex mutex;
    std::uintptr_t handle = 0;
    Object* object = nullptr;
    std::atomic<bool> taken = false;
  };

  Slot& slot_of(void* handle) {
    return slots_[reinterpret_cast<std::uintptr_t>(handle) % capacity];
  }

  static std::unique_ptr<Object> vacate(Slot& slot) {
    slot.handle = 0;
    slot.taken.store(false);
    return std::unique_ptr<Object>(std::exchange(slot.object, nullptr));
  }

  std::array<Slot, capacity> slots_{};
  std::atomic<std::uintptr_t> serial_ = 0;
};

}  // namespace plait::hccl
