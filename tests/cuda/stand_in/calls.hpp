#pragma once

// What all calls of the stand-in share. ../README.md says what it is.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#define PLAIT_ENTRY extern "C" __attribute__((visibility("default")))

namespace plait::stand_in {

using Address = std::uint64_t;

/// NVIDIA's numbers.
enum Code : int {
  invalid_value = 1,
  out_of_memory = 2,
  not_initialized = 3,
  no_device = 100,
  invalid_device = 101,
  invalid_image = 200,
  invalid_context = 201,
  no_binary_for_card = 209,
  invalid_handle = 400,
  illegal_state = 401,
  not_found = 500,
  not_ready = 600,
  illegal_address = 700,
  already_registered = 712,
  not_registered = 713,
  illegal_instruction = 715,
  misaligned_address = 716,
  not_permitted = 800,
  not_supported = 801,
  capture_unsupported = 900,
  capture_invalidated = 901,
  capture_unmatched = 903,
  capture_unjoined = 904,
  capture_isolation = 905,
  capture_implicit = 906,
  captured_event = 907,
  capture_wrong_thread = 908,
};

/// Thrown within a call, which then returns the code. A reason is printed: it tells of a mistake.
struct Refusal {
  int code = 0;
  std::string reason = {};
};

inline void require(bool holds, int code, const char* reason = "") {
  if (!holds) throw Refusal{code, reason};
}

/// The variable `PLAIT_STAND_IN_<name>`.
long long knob(const char* name, long long otherwise = 0);
int capability();
int driver_version();
int most_shared_bytes();

/// What a thread of the stand-in uses must outlive `main`.
template <class T>
T& lasting() {
  static T& value = *new T;
  return value;
}

/// Guards all that the driver has. Work runs without it.
std::mutex& driver_mutex();

enum class Needs { nothing, start, context };

void count_call(const char* symbol);
/// Runs the body with the mutex held.
int serve(const char* symbol, Needs needs, const std::function<void()>& body);
int current_card();
void require_card(int card);
/// As after a kernel's trap, all later calls fail.
void spoil_contexts(const Refusal& refusal);
void require_unspoiled();
void forbid_calls_on_this_thread();

/// The objects that the caller has handles of.
template <class T>
class Handles {
 public:
  T* add(const std::shared_ptr<T>& object) { return (objects_[object.get()] = object).get(); }
  const std::shared_ptr<T>& operator[](const void* handle) const {
    const auto found = objects_.find(handle);
    require(found != objects_.end(), invalid_handle, "the handle is destroyed, or was never made");
    return found->second;
  }
  void remove(const void* handle) { objects_.erase((*this)[handle].get()); }

 private:
  std::map<const void*, std::shared_ptr<T>> objects_;
};

template <class T>
Handles<T>& handles() {
  return lasting<Handles<T>>();
}

}  // namespace plait::stand_in
