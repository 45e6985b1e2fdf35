// The collectives of `plait.Communicator`.

#include <nanobind/stl/string.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "apps/python/core/card.hpp"
#include "apps/python/core/communicator.hpp"
#include "apps/python/core/errors.hpp"
#include "apps/python/core/runtime.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace plait::python {
namespace {

using Value = nb::handle;
using How = const CallOptions&;

/// Each rank's block of an array, from a pair of keywords such as `counts` and `offsets`.
class UnevenBlocks {
 public:
  UnevenBlocks(Value counts, Value offsets, const Element& element, const std::string& prefix = "")
      : given_(!counts.is_none()) {
    if (given_) counts_ = scaled(counts, element.width, prefix + "counts");
    if (offsets.is_none()) return;
    if (!given_) refuse_value(prefix + "offsets needs " + prefix + "counts");
    offsets_ = scaled(offsets, element.width, prefix + "offsets");
    if (offsets_.empty()) refuse_value(prefix + "offsets is empty; give one for each rank");
  }

  explicit operator bool() const { return given_; }
  Blocks operator*() const { return {counts_, offsets_}; }

 private:
  static std::vector<std::size_t> scaled(Value values, std::size_t width, const std::string& role) {
    if (PySequence_Check(values.ptr()) == 0)
      refuse_type(role + " is " + quoted(values) + "; give an integer for each rank");
    const std::string entry = "an entry of " + role;
    std::vector<std::size_t> result;
    for (const Value value : values) {
      const std::size_t count = count_of(value, entry.c_str());
      if (__builtin_mul_overflow(count, width, &result.emplace_back()))
        refuse_value(entry + " is " + quoted(value) + ", which is more than any array has");
    }
    return result;
  }

  bool given_;
  std::vector<std::size_t> counts_;
  std::vector<std::size_t> offsets_;
};

Loan read_only(Value array) { return {borrow_array(array, Use::read, "array"), {}}; }

Loan apart(Value array, Value out) {
  Loan loan{borrow_array(array, Use::read, "array"), borrow_array(out, Use::write, "out")};
  if (loan.input.element != loan.output.element) {
    refuse_type("array has elements of " + loan.input.element.name() + ", but out of " +
                loan.output.element.name());
  }
  return loan;
}

/// With no `out`, the array gets the result.
Loan apart_or_in_place(Value array, Value out) {
  if (!out.is_none()) return apart(array, out);
  Loan loan{borrow_array(array, Use::write, "array"), {}};
  loan.output.data = loan.input.data;
  loan.output.count = loan.input.count;
  loan.output.element = loan.input.element;
  loan.output.card = loan.input.card;
  return loan;
}

/// Has the call take a copy of its input.
void copy_input(Loan& loan) {
  Buffer input = loan.input.buffer();
  if (loan.input.card) {
    const Runtime& runtime = process_runtime();
    without_gil([&] {
      runtime.check(input);
      loan.copy_on_card = runtime.allocate_on("cuda", input.count * size_of(input.type));
      input.data = loan.copy_on_card.data();
      copy_from_card(runtime, loan.input, input);
    });
    loan.input.data = input.data;
    return;
  }
  // NOLINTNEXTLINE(*-avoid-c-arrays)
  loan.copy = std::make_unique_for_overwrite<std::byte[]>(input.count * size_of(input.type));
}

/// Any byte but 0 is true, and must become 1 before Plait takes it for a number. The libraries
/// of a card write no others.
Op reduction_of(Loan& loan, const std::string& op_name) {
  const Op op = loan.input.element.op(op_name);
  if (loan.input.element.kind == Element::Kind::boolean && !loan.input.card) copy_input(loan);
  return op;
}

/// Makes the loan's copy, a piece at a time.
std::function<bool()> steps_of_copy(const Loan& loan) {
  const Buffer input = loan.input.buffer();
  return [from = static_cast<const std::byte*>(input.data), to = loan.copy.get(),
          left = input.count * size_of(input.type),
          of_bools = loan.input.element.kind == Element::Kind::boolean]() mutable {
    const std::size_t bytes = std::min(left, std::size_t{4} << 20U);
    const auto truth = [](std::byte value) { return std::min(value, std::byte{1}); };
    to = of_bools ? std::transform(from, from + bytes, to, truth) : std::copy_n(from, bytes, to);
    from += bytes;
    left -= bytes;
    return left == 0;
  };
}

/// `make(communicator, input, output, how)` makes the call.
template <class Make>
nb::object run(Membership& self, Loan&& arrays, Value timeout, bool blocking, Make make) {
  return self.run(std::move(arrays), timeout, blocking, [&](Loan& loan, bool queued, How options) {
    return self.group.collective(queued, options, [&](Communicator& world, How how) {
      Buffer input = loan.input.buffer();
      if (loan.copy) {
        self.group.before_call(how, steps_of_copy(loan));
        input.data = loan.copy.get();
      }
      return make(world, input, loan.output.buffer(), how);
    });
  });
}

nb::object all_reduce(Membership& self, Value array, Value out, const std::string& op_name,
                      Value timeout, bool blocking) {
  Loan loan = apart_or_in_place(array, out);
  const Op op = reduction_of(loan, op_name);
  return run(self, std::move(loan), timeout, blocking,
             [&](Communicator& world, Buffer input, Buffer output, How how) {
               return world.all_reduce(input, output, op, how);
             });
}

nb::object reduce(Membership& self, Value array, Value out, const std::string& op_name, int root,
                  Value timeout, bool blocking) {
  Loan loan = self.rank == root ? apart_or_in_place(array, out) : read_only(array);
  const Op op = reduction_of(loan, op_name);
  return run(self, std::move(loan), timeout, blocking,
             [&](Communicator& world, Buffer input, Buffer output, How how) {
               return world.reduce(input, output, op, root, how);
             });
}

nb::object broadcast(Membership& self, Value array, int root, Value timeout, bool blocking) {
  Loan loan{borrow_array(array, self.rank == root ? Use::read : Use::write, "array"), {}};
  if (!loan.input.is_writable)
    copy_input(loan);  // An algorithm may hand the root its own values back.
  return run(self, std::move(loan), timeout, blocking,
             [&](Communicator& world, Buffer buffer, Buffer /*output*/, How how) {
               return world.broadcast(buffer, root, how);
             });
}

nb::object reduce_scatter(Membership& self, Value array, Value out, const std::string& op_name,
                          Value counts, Value offsets, Value timeout, bool blocking) {
  Loan loan = apart(array, out);
  const Op op = reduction_of(loan, op_name);
  const UnevenBlocks blocks(counts, offsets, loan.input.element);
  return run(self, std::move(loan), timeout, blocking,
             [&](Communicator& world, Buffer input, Buffer output, How how) {
               return blocks ? world.reduce_scatter_v(input, *blocks, output, op, how)
                             : world.reduce_scatter(input, output, op, how);
             });
}

nb::object all_gather(Membership& self, Value array, Value out, Value counts, Value offsets,
                      Value timeout, bool blocking) {
  Loan loan = apart(array, out);
  const UnevenBlocks blocks(counts, offsets, loan.input.element);
  return run(self, std::move(loan), timeout, blocking,
             [&](Communicator& world, Buffer input, Buffer output, How how) {
               return blocks ? world.all_gather_v(input, output, *blocks, how)
                             : world.all_gather(input, output, how);
             });
}

nb::object gather(Membership& self, Value array, Value out, int root, Value timeout,
                  bool blocking) {
  return run(self, self.rank == root ? apart(array, out) : read_only(array), timeout, blocking,
             [&](Communicator& world, Buffer input, Buffer output, How how) {
               return world.gather(input, output, root, how);
             });
}

nb::object scatter(Membership& self, Value array, Value out, int root, Value timeout,
                   bool blocking) {
  Loan loan;
  if (self.rank == root) {
    loan = apart(array, out);
  } else {
    loan.output = borrow_array(out, Use::write, "out");
  }
  return run(self, std::move(loan), timeout, blocking,
             [&](Communicator& world, Buffer input, Buffer output, How how) {
               return world.scatter(input, output, root, how);
             });
}

nb::object all_to_all(Membership& self, Value array, Value out, Value counts, Value offsets,
                      Value out_counts, Value out_offsets, Value timeout, bool blocking) {
  if (counts.is_none() != out_counts.is_none())
    refuse_value("give both counts and out_counts, or neither");
  Loan loan = apart_or_in_place(array, out);
  const UnevenBlocks from(counts, offsets, loan.input.element);
  const UnevenBlocks to(out_counts, out_offsets, loan.input.element, "out_");
  return run(self, std::move(loan), timeout, blocking,
             [&](Communicator& world, Buffer input, Buffer output, How how) {
               return from ? world.all_to_all_v(input, *from, output, *to, how)
                           : world.all_to_all(input, output, how);
             });
}

nb::object barrier(Membership& self, Value timeout, bool blocking) {
  return run(self, {}, timeout, blocking,
             [](Communicator& world, Buffer /*input*/, Buffer /*output*/, How how) {
               return world.barrier(how);
             });
}

}  // namespace

void bind_collectives(nb::module_& module) {
  auto type = nb::borrow<nb::class_<Membership>>(module.attr("Communicator"));
  const auto optional = [](const char* name) { return nb::arg(name) = nb::none(); };
  const nb::kw_only keywords;
  const auto op = "op"_a = "sum";
  const auto root = "root"_a = 0;

  bind_call(type, "all_reduce", all_reduce,
            "Every rank gets the reduction of all arrays: in out, or else in place.", "array"_a,
            optional("out"), keywords, op);
  bind_call(type, "reduce", reduce,
            "The root gets the reduction of all arrays: in out, or else in place.", "array"_a,
            optional("out"), keywords, op, root);
  bind_call(type, "broadcast", broadcast, "Every rank's array gets the root's.", "array"_a,
            keywords, root);
  bind_call(type, "reduce_scatter", reduce_scatter,
            "Rank r's out gets the reduction of block r of all arrays.", "array"_a, "out"_a,
            keywords, op, optional("counts"), optional("offsets"));
  bind_call(type, "all_gather", all_gather, "Block r of every out gets rank r's array.", "array"_a,
            "out"_a, keywords, optional("counts"), optional("offsets"));
  bind_call(type, "gather", gather, "Block r of the root's out gets rank r's array.", "array"_a,
            "out"_a.none(), keywords, root);
  bind_call(type, "scatter", scatter, "Rank r's out gets block r of the root's array.",
            "array"_a.none(), "out"_a, keywords, root);
  bind_call(type, "all_to_all", all_to_all,
            "Block r of rank s's array becomes block s of rank r's out, or else of its array.",
            "array"_a, optional("out"), keywords, optional("counts"), optional("offsets"),
            optional("out_counts"), optional("out_offsets"));
  bind_call(type, "barrier", barrier, "Ends once every rank has begun it.", keywords);
}

}  // namespace plait::python
