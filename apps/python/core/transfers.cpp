// Send, receive and probe of `plait.Communicator`.

#include <nanobind/stl/optional.h>

#include "apps/python/core/communicator.hpp"
#include "apps/python/core/errors.hpp"
#include "apps/python/core/numbers.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace plait::python {
namespace {

nb::object send(Membership& self, nb::handle array, int destination, int tag, nb::handle timeout,
                bool blocking) {
  const auto start = [&](Loan& kept, bool queued, const CallOptions& how) {
    Buffer data = kept.input.buffer();
    if (kept.copy) {
      Packing::pack(kept.input, kept.copy.get()).run_to_end();
      data.data = kept.copy.get();
    }
    if (!queued)
      return self.group.ask(
          [&](Communicator& world) { return world.send(data, destination, tag, how); });
    return self.group.transfer([&](Communicator& world) {
      return world.start_send(data, destination, tag, how.timeout, how.after);
    });
  };
  Loan loan;
  loan.input = is_python_value(array)
                   ? borrow_array(array_of_value(array, nullptr), Use::read, "array")
                   : borrow_array(array, Use::read_any_order, "array");
  if (loan.input.needs_packing()) loan.copy = room_for(loan.input);
  return self.run(std::move(loan), timeout, blocking, start);
}

nb::object receive(Membership& self, nb::handle out, std::optional<int> source,
                   std::optional<int> tag, nb::handle timeout, bool blocking) {
  const int from = source_of(source);
  const int with = tag_of(tag);
  const auto start = [&](Loan& kept, bool queued, const CallOptions& how) {
    Buffer room = kept.output.buffer();
    if (kept.output_copy) room.data = kept.output_copy.get();
    Received* received = &*kept.received;
    if (!queued) {
      self.group.ask(
          [&](Communicator& world) { return world.receive(room, from, with, received, how); });
      kept.unpack_message();
      return Event();
    }
    return self.group.transfer([&](Communicator& world) {
      return world.start_receive(room, from, with, received, how.timeout, how.after);
    });
  };
  Loan loan;
  loan.output = borrow_array(out, Use::write_any_order, "out");
  if (loan.output.needs_packing()) loan.output_copy = room_for(loan.output);
  loan.received.emplace();
  return self.run(std::move(loan), timeout, blocking, start);
}

/// A complex number travels as two floats.
Received in_elements(Received found) {
  if (found.foreign != ForeignType::none && is_float(found.type)) found.count /= 2;
  return found;
}

Received probe(Membership& self, std::optional<int> source, std::optional<int> tag,
               nb::handle timeout) {
  const auto ask = [from = source_of(source), with = tag_of(tag),
                    limit = time_of(timeout, "timeout")](Communicator& world) {
    return world.probe(from, with, limit);
  };
  Received found;
  without_gil([&] { found = self.group.ask(ask); });
  return in_elements(found);
}

std::optional<Received> try_probe(Membership& self, std::optional<int> source,
                                  std::optional<int> tag) {
  const auto ask = [from = source_of(source), with = tag_of(tag)](Communicator& world) {
    return world.try_probe(from, with);
  };
  std::optional<Received> found;
  without_gil([&] { found = self.group.ask(ask); });
  return found ? std::optional(in_elements(*found)) : std::nullopt;
}

}  // namespace

int source_of(std::optional<int> source) {
  if (source.value_or(0) < 0)
    refuse_value("source is " + std::to_string(*source) + "; give a rank, or None for any");
  return source.value_or(any_rank);
}

int tag_of(std::optional<int> tag) {
  if (tag.value_or(0) < 0)
    refuse_value("tag is " + std::to_string(*tag) + "; give 0 or more, or None for any");
  return tag.value_or(any_tag);
}

void bind_transfers(nb::module_& module) {
  auto type = nb::borrow<nb::class_<Membership>>(module.attr("Communicator"));
  const auto source = "source"_a = nb::none();
  const auto tag = "tag"_a.none() = 0;
  bind_call(type, "send", send, "Sends the array to one rank. Ends when the array may be reused.",
            "array"_a, "destination"_a, nb::kw_only(), "tag"_a = 0);
  bind_call(type, "receive", receive,
            "Takes a message of out's dtype and at most its size. None is any source, or any tag.",
            "out"_a, source, nb::kw_only(), tag);
  type.def("probe", probe, source, nb::kw_only(), tag, "timeout"_a = nb::none(),
           "Waits for a message that such a receive would take, and leaves it there.");
  type.def("try_probe", try_probe, source, nb::kw_only(), tag,
           "As probe, but returns None at once if no such message has arrived.");
}

}  // namespace plait::python
