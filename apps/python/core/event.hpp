#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <memory>
#include <optional>

#include "apps/python/core/array.hpp"
#include "apps/python/core/packing.hpp"
#include "plait/communicator.hpp"

namespace plait::python {

/// The memory of a message whose size its receive did not know.
struct AllocatedMessage final : MessageAllocator {
  void* allocate(std::size_t count) override {
    bytes = room_for(count);
    return bytes.get();
  }

  PackedCopy bytes;
};

/// What a call uses until it ends. Destroy it with the GIL.
struct Loan {
  Array input;
  Array output;
  /// If the call takes a copy of `input` in its place, room for that.
  PackedCopy copy = {};
  /// The same for an input on a card, whose copy is made at once.
  DeviceMemory copy_on_card = {};
  /// The same for an `output` that needs packing. In place, `copy` serves for both.
  PackedCopy output_copy = {};
  /// Only for a receive.
  std::optional<Received> received = {};
  std::shared_ptr<AllocatedMessage> message = {};
  /// If set, it is called for the result: with a `message`'s bytes and `received`, or with nothing.
  nanobind::object make_result = {};
  /// What would abort the call if it were dropped.
  nanobind::object caller = {};

  /// Once a receive has succeeded, moves its message from `output_copy` to `output`. A second time
  /// it does nothing.
  void unpack_message();
  /// What the call gives Python once it has succeeded.
  [[nodiscard]] nanobind::object result() const;
};

/// Keeps the loan until the event has ended.
void keep_until(const Event& event, std::shared_ptr<Loan> loan);

/// A `plait.Event` for a queued call. The loan is kept until the call has ended, whatever becomes
/// of the event.
nanobind::object watch(Event event, std::shared_ptr<Loan> loan);

/// Drops the loans of calls that have ended. The threads that end calls leave that to whoever
/// comes here next with the GIL.
void drop_ended_loans();

void bind_event(nanobind::module_& module);

}  // namespace plait::python
