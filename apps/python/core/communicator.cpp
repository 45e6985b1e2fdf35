#include "apps/python/core/communicator.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>

#include "apps/python/core/errors.hpp"
#include "apps/python/core/runtime.hpp"
#include "apps/python/core/store.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace plait::python {
namespace {

using Joined = std::unique_ptr<Membership>;

/// `meet(runtime)` runs without the GIL, and gives a communicator or nothing.
template <class Meet>
Joined join(Meet meet) {
  const Runtime& runtime = process_runtime();
  nb::module_::import_("plait._exit")
      .attr("close_at_exit")(nb::module_::import_("plait._core").attr("close_all"));
  Joined joined;
  without_gil([&] {
    std::optional<Communicator> met = meet(runtime);
    if (met) joined = std::make_unique<Membership>(runtime, std::move(*met));
  });
  return joined;
}

/// The same for `derive(communicator)`, which takes its turn among the parent's collectives.
template <class Derive>
Joined join_from(Membership& parent, Derive derive) {
  return join([&](const Runtime& /*runtime*/) {
    std::optional<Communicator> derived;
    parent.group.collective(false, {}, [&](Communicator& communicator, const CallOptions& /*how*/) {
      derived = derive(communicator);
      return Event();
    });
    return derived;
  });
}

Joined from_environment(const nb::kwargs& keywords) {
  return join([options = options_of(keywords)](const Runtime& runtime) {
    return Communicator::from_environment(runtime, options);
  });
}

Joined from_token(const std::string& token, int rank, int size, const nb::kwargs& keywords) {
  return join([&, options = options_of(keywords)](const Runtime& runtime) {
    return Communicator::from_token(runtime, token, rank, size, options);
  });
}

Joined from_rank_table(nb::handle path, int rank, const nb::kwargs& keywords) {
  const std::string file = path_of(path, "path");
  return join([&, options = options_of(keywords)](const Runtime& runtime) {
    return Communicator::from_rank_table(runtime, file, rank, options);
  });
}

Joined from_store(nb::handle object, int rank, int size, const nb::kwargs& keywords) {
  ObjectStore store(object);
  return join([&, options = options_of(keywords)](const Runtime& runtime) {
    return Communicator::from_store(runtime, store, rank, size, options);
  });
}

Joined split(Membership& self, std::optional<int> color, int key) {
  if (color.value_or(0) < 0)
    refuse_value("color is " + std::to_string(*color) + "; give 0 or more, or None for no group");
  return join_from(self, [&](Communicator& old) { return old.split(color.value_or(-1), key); });
}

Joined shrink(Membership& self, nb::handle patience, bool allow_minority) {
  const auto time = time_of(patience, "patience");
  return join_from(self, [&](Communicator& old) {
    return old.shrink(time, allow_minority ? Minority::allowed : Minority::refused);
  });
}

void abort_group(Membership& self) {
  without_gil([&] { self.group.abort(); });
}

void close_group(Membership& self) {
  without_gil([&] { self.group.close(); });
  drop_ended_loans();
}

nb::object recent_calls(Membership& self) {
  std::string json;
  without_gil([&] { json = self.group.ask(std::mem_fn(&Communicator::recent_calls_json)); });
  return nb::module_::import_("json").attr("loads")(json);
}

}  // namespace

Membership::Membership(const Runtime& runtime, Communicator communicator)
    : rank(communicator.rank()),
      size(communicator.size()),
      group(runtime, std::move(communicator)) {}

Membership::~Membership() {
  const GilReleased released;
  group.close();
}

void bind_communicator(nb::module_& module) {
  nb::class_<Membership>(module, "Communicator", nb::is_weak_referenceable(),
                         "One rank's membership of a group. Every rank makes the same collective "
                         "calls in the same order.")
      .def("__init__",
           [](nb::handle /*self*/, const nb::args& /*arguments*/, const nb::kwargs& /*keywords*/) {
             refuse_type(
                 "a Communicator comes from Communicator.from_environment(), or from another of "
                 "its from_ functions");
           })
      .def_static("from_environment", from_environment, "options"_a,
                  "Joins the launcher's job. With no launcher, the job is this one rank.")
      .def_static("from_token", from_token, "token"_a, "rank"_a, "size"_a, "options"_a,
                  "Joins the ranks that hold the same create_root_token().")
      .def_static("from_rank_table", from_rank_table, "path"_a, "rank"_a, "options"_a,
                  "Joins the ranks that a file lists.")
      .def_static("from_store", from_store, "store"_a, "rank"_a, "size"_a, "options"_a,
                  "Joins the ranks that use the same key-value store and the same name.")
      .def_ro("rank", &Membership::rank)
      .def_ro("size", &Membership::size)
      .def("split", split, "color"_a.none(), "key"_a = 0,
           "Ranks of one color form a group, ordered by key and then by rank. None joins none.")
      .def("shrink", shrink, "patience"_a = nb::none(), nb::kw_only(), "allow_minority"_a = false,
           "Aborts this group, and returns a new one of the ranks that also call this.")
      .def("abort", abort_group, "Fails every pending and later call, on every rank.")
      .def("close", close_group, "Leaves the group. Pending calls get 2 s, and are then aborted.")
      .def("recent_calls", recent_calls,
           "This rank's last 64 collective calls, and the group's error if it has failed.")
      .def("__enter__", [](nb::handle_t<Membership> self) { return nb::borrow(self); })
      .def("__exit__", [](Membership& self, const nb::args& /*exception*/) { close_group(self); })
      .def("__repr__", [](const Membership& self) {
        return nb::str("<plait.Communicator: rank {} of {}>").format(self.rank, self.size);
      });

  module.def("close_all", [] { without_gil(Group::close_all); });
}

}  // namespace plait::python
