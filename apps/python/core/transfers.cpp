// Send and receive of `plait.Communicator`.

#include <nanobind/stl/optional.h>

#include "apps/python/core/communicator.hpp"
#include "apps/python/core/errors.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace plait::python {
namespace {

nb::object send(Membership& self, nb::handle array, int destination, int tag, nb::handle timeout,
                bool blocking) {
  const auto start = [&](Loan& kept, bool queued, const CallOptions& how) {
    const Buffer data = kept.input.buffer();
    if (!queued)
      return self.group.ask(
          [&](Communicator& world) { return world.send(data, destination, tag, how); });
    return self.group.transfer([&](Communicator& world) {
      return world.start_send(data, destination, tag, how.timeout, how.after);
    });
  };
  Loan loan;
  loan.input = borrow_array(array, Use::read, "array");
  return self.run(std::move(loan), timeout, blocking, start);
}

nb::object receive(Membership& self, nb::handle out, std::optional<int> source, int tag,
                   nb::handle timeout, bool blocking) {
  if (source.value_or(0) < 0)
    refuse_value("source is " + std::to_string(*source) + "; give a rank, or None for any");
  const int from = source.value_or(any_rank);
  const auto start = [&](Loan& kept, bool queued, const CallOptions& how) {
    const Buffer room = kept.output.buffer();
    Received* received = &*kept.received;
    if (!queued)
      return self.group.ask(
          [&](Communicator& world) { return world.receive(room, from, tag, received, how); });
    return self.group.transfer([&](Communicator& world) {
      return world.start_receive(room, from, tag, received, how.timeout, how.after);
    });
  };
  Loan loan;
  loan.output = borrow_array(out, Use::write, "out");
  loan.received.emplace();
  return self.run(std::move(loan), timeout, blocking, start);
}

}  // namespace

void bind_transfers(nb::module_& module) {
  auto type = nb::borrow<nb::class_<Membership>>(module.attr("Communicator"));
  bind_call(type, "send", send, "Sends the array to one rank. Ends when the array may be reused.",
            "array"_a, "destination"_a, nb::kw_only(), "tag"_a = 0);
  bind_call(type, "receive", receive,
            "Takes a message of out's dtype and at most its size, from source or from any rank.",
            "out"_a, "source"_a = nb::none(), nb::kw_only(), "tag"_a = 0);
}

}  // namespace plait::python
