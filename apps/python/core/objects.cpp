// The methods of `plait.Communicator` that take any object. `plait/_objects.py` makes the
// collectives from those on arrays, and `plait/_pickling.py` has the format.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <vector>

#include "apps/python/core/communicator.hpp"
#include "apps/python/core/errors.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace plait::python {
namespace {

using Self = nb::handle_t<Membership>;

/// No receive of an array matches these bytes, and no others are ever unpickled.
Element pickled_byte() { return {Element::Kind::opaque, DataType::uint8, 1, "Python objects"}; }

nb::object pickling(const char* function) {
  return nb::module_::import_("plait._pickling").attr(function);
}

/// The library would refuse it in the name of a batch.
void check_peer(const Membership& self, const char* role, int peer) {
  if (peer >= 0 && peer < self.size) return;
  refuse_value(std::string(role) + " is " + std::to_string(peer) + ", but the ranks are 0 to " +
               std::to_string(self.size - 1));
}

/// `pieces` are parts of one message. Only a blocking send has more than one.
nb::object send_pieces(Membership& self, const nb::list& pieces, int destination, int tag,
                       nb::handle timeout, bool blocking) {
  std::vector<Array> borrowed;
  std::vector<ConstBuffer> buffers;
  for (const nb::handle piece : pieces) {
    borrowed.emplace_back(borrow_array(piece, Use::read, "a pickle")).element = pickled_byte();
    buffers.emplace_back(borrowed.back().buffer());
  }
  const Send send{buffers.at(0), destination, tag, std::span(buffers).subspan(1)};
  const auto start = [&](Loan& /*kept*/, bool queued, const CallOptions& how) {
    if (!queued) {
      return self.group.ask([&](Communicator& world) {
        return world.batch_send_receive({&send, 1}, {}, how);
      });
    }
    return self.group.transfer([&](Communicator& world) {
      return world.start_send(send.buffer, destination, tag, how.timeout);
    });
  };
  return self.run({std::move(borrowed[0]), {}}, timeout, blocking, start);
}

nb::object send_object(Membership& self, nb::handle value, int destination, int tag,
                       nb::handle timeout, bool blocking) {
  check_peer(self, "destination", destination);
  if (tag < 0) refuse_value("tag is " + std::to_string(tag) + "; give 0 or more");
  const nb::object message = pickling("message_of")(value, self.rank, /*may_lend=*/blocking);
  const auto pieces = nb::borrow<nb::list>(message[0]);
  const nb::object error = message[1];
  if (error.is_none()) return send_pieces(self, pieces, destination, tag, timeout, blocking);
  // The pieces then say why, so that the receiver does not wait in vain.
  send_pieces(self, pieces, destination, tag, timeout, /*blocking=*/false);
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

nb::object receive_object(Membership& self, std::optional<int> source, std::optional<int> tag,
                          bool status, nb::handle timeout, bool blocking) {
  if (source >= 0) check_peer(self, "source", *source);
  Loan loan;
  loan.output.element = pickled_byte();
  loan.received.emplace();
  loan.message = std::make_shared<AllocatedMessage>();
  loan.make_result =
      nb::module_::import_("functools").attr("partial")(pickling("object_in"), self.rank, status);
  Receive receive{.buffer = loan.output.buffer(),
                  .source = source_of(source),
                  .tag = tag_of(tag),
                  .allocator = loan.message.get()};
  const auto start = [&](Loan& kept, bool queued, const CallOptions& how) {
    receive.received = &*kept.received;
    if (!queued) {
      return self.group.ask([&](Communicator& world) {
        return world.batch_send_receive({}, {&receive, 1}, how);
      });
    }
    return self.group.transfer(
        [&](Communicator& world) { return world.start_receive(receive, how.timeout); });
  };
  return self.run(std::move(loan), timeout, blocking, start);
}

/// Adds a method that `plait._objects` has under the same name, and whose last parameter is
/// `timeout`. `Others` are the types of those between the first and that.
template <class... Others>
void bind_object_call(nb::class_<Membership>& type, const char* name, const char* doc,
                      const char* first, const auto&... others) {
  type.def(
      name,
      [name](Self self, nb::handle value, Others... rest, nb::handle timeout) {
        return nb::module_::import_("plait._objects").attr(name)(self, value, rest..., timeout);
      },
      nb::arg(first).none(), nb::kw_only(), others..., "timeout"_a = nb::none(), doc);
}

}  // namespace

void bind_objects(nb::module_& module) {
  auto type = nb::borrow<nb::class_<Membership>>(module.attr("Communicator"));
  const auto root = "root"_a = 0;
  const auto op = "op"_a = "sum";

  bind_object_call<int>(type, "broadcast_object", "Returns the root's object.", "value", root);
  bind_object_call<int>(type, "gather_object",
                        "Returns a list of each rank's object on the root, and elsewhere None.",
                        "value", root);
  bind_object_call(type, "all_gather_object", "Returns a list of each rank's object.", "value");
  bind_object_call<int>(type, "scatter_object", "Returns this rank's entry of the root's values.",
                        "values", root);
  bind_object_call(type, "all_to_all_object",
                   "Returns a list of what each rank's values have for this rank.", "values");
  bind_object_call<nb::handle>(type, "all_reduce_object",
                               "Returns op, a name or a function, of all objects in rank order.",
                               "value", op);
  bind_object_call<nb::handle, int>(type, "reduce_object",
                                    "As all_reduce_object on the root. Elsewhere it returns None.",
                                    "value", op, root);
  bind_call(type, "send_object", send_object, "Sends an object to one rank's receive_object.",
            "value"_a.none(), "destination"_a, nb::kw_only(), "tag"_a = 0);
  bind_call(type, "receive_object", receive_object,
            "Returns a sent object, or with status=True a pair of it and a Received.",
            "source"_a = nb::none(), nb::kw_only(), "tag"_a.none() = 0, "status"_a = false);
}

}  // namespace plait::python
