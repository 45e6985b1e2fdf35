// The collectives of `plait.Communicator`.

#include <nanobind/stl/string.h>

#include <vector>

#include "apps/python/core/card.hpp"
#include "apps/python/core/communicator.hpp"
#include "apps/python/core/errors.hpp"
#include "apps/python/core/numbers.hpp"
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

Loan read_only(Value array) { return {borrow_array(array, Use::read_any_order, "array"), {}}; }

Loan write_only(Value out, const char* role) {
  return {{}, borrow_array(out, Use::write_any_order, role)};
}

/// A Python number or list takes the dtype of `out`.
Loan apart(Value array, Value out) {
  if (is_python_value(array)) [[unlikely]] {
    Loan loan = write_only(out, "out");
    loan.input = borrow_array(array_of_value(array, &loan.output), Use::read, "array");
    return loan;
  }
  Loan loan{borrow_array(array, Use::read_any_order, "array"),
            borrow_array(out, Use::write_any_order, "out")};
  if (loan.input.element != loan.output.element) {
    refuse_type("array has elements of " + loan.input.element.name() + ", but out of " +
                loan.output.element.name());
  }
  return loan;
}

/// With no `out`, the array gets the result.
Loan apart_or_in_place(Value array, Value out) {
  if (!out.is_none()) return apart(array, out);
  Loan loan{borrow_array(array, Use::write_any_order, "array"), {}};
  loan.output.data = loan.input.data;
  loan.output.count = loan.input.count;
  loan.output.element = loan.input.element;
  loan.output.card = loan.input.card;
  if (loan.input.needs_packing()) {
    loan.output.shape = loan.input.shape;
    loan.output.byte_strides = loan.input.byte_strides;
  }
  return loan;
}

/// Has the call take a copy of its input.
void copy_input(Loan& loan) {
  if (!loan.input.card) {
    loan.copy = room_for(loan.input);
    return;
  }
  Buffer input = loan.input.buffer();
  const Runtime& runtime = process_runtime();
  without_gil([&] {
    runtime.check(input);
    loan.copy_on_card = runtime.allocate_on("cuda", input.count * size_of(input.type));
    input.data = loan.copy_on_card.data();
    copy_from_card(runtime, loan.input, input);
  });
  loan.input.data = input.data;
}

/// Any byte but 0 is true, and must become 1 before Plait takes it for a number. The libraries
/// of a card write no others.
Op reduction_of(Loan& loan, const std::string& op_name) {
  const Op op = loan.input.element.op(op_name);
  if (loan.input.element.kind == Element::Kind::boolean && !loan.input.card) copy_input(loan);
  return op;
}

void make_room_for_packing(Loan& loan) {
  const Array& input = loan.input;
  const Array& output = loan.output;
  if (input.needs_packing() && !loan.copy) loan.copy = room_for(input);
  const bool is_in_place = input.data == output.data && input.shape == output.shape &&
                           input.byte_strides == output.byte_strides;
  if (output.needs_packing() && !is_in_place) loan.output_copy = room_for(output);
}

/// Uneven blocks may leave a part of the output as it was.
enum class Fills : bool { all, part };

/// `make(communicator, input, output, how)` makes the call.
template <class Make>
nb::object run(Membership& self, Loan&& arrays, Value timeout, bool blocking, Make make,
               Fills fills = Fills::all) {
  if (arrays.input.needs_packing() || arrays.output.needs_packing()) make_room_for_packing(arrays);
  return self.run(std::move(arrays), timeout, blocking, [&](Loan& loan, bool queued, How options) {
    return self.group.collective(queued, options, [&](Communicator& world, How how) {
      Buffer input = loan.input.buffer();
      Buffer output = loan.output.buffer();
      if (loan.copy) {
        const bool of_bools = loan.input.element.kind == Element::Kind::boolean;
        self.group.before_call(
            how, (of_bools ? Packing::pack_truths : Packing::pack)(loan.input, loan.copy.get()));
        input.data = loan.copy.get();
      }
      if (!loan.output.needs_packing()) return make(world, input, output, how);
      std::byte* packed = loan.output_copy ? loan.output_copy.get() : loan.copy.get();
      if (loan.output_copy && fills == Fills::part)
        self.group.before_call(how, Packing::pack(loan.output, packed));
      output.data = packed;
      make(world, input, output, how);
      return self.group.after_call(how, Packing::unpack(packed, loan.output.count, loan.output));
    });
  });
}

using AlikeReduction = Event (Communicator::*)(ConstBuffer, Buffer, Op, How);

/// For the calls in which every rank gets as many elements as it gives.
template <AlikeReduction call>
nb::object reduce_alike(Membership& self, const char* name, Value array, Value out,
                        const std::string& op_name, Value timeout, bool blocking) {
  if (out.is_none() && is_value(array))
    return call_on_values(nb::find(self), name, array, out, op_name, 0, timeout, blocking);
  Loan loan = apart_or_in_place(array, out);
  Op op = reduction_of(loan, op_name);
  if constexpr (call == &Communicator::exclusive_scan) {
    // Rank 0 would get 255 from these, which are the same as `prod` for bools.
    if (loan.input.element.kind == Element::Kind::boolean && (op == Op::min || op == Op::bit_and))
      op = Op::prod;
  }
  return run(self, std::move(loan), timeout, blocking,
             [&](Communicator& world, Buffer input, Buffer output, How how) {
               return (world.*call)(input, output, op, how);
             });
}

nb::object all_reduce(Membership& self, Value array, Value out, const std::string& op_name,
                      Value timeout, bool blocking) {
  return reduce_alike<&Communicator::all_reduce>(self, "all_reduce", array, out, op_name, timeout,
                                                 blocking);
}

nb::object scan(Membership& self, Value array, Value out, const std::string& op_name, Value timeout,
                bool blocking) {
  return reduce_alike<&Communicator::scan>(self, "scan", array, out, op_name, timeout, blocking);
}

nb::object exclusive_scan(Membership& self, Value array, Value out, const std::string& op_name,
                          Value timeout, bool blocking) {
  return reduce_alike<&Communicator::exclusive_scan>(self, "exclusive_scan", array, out, op_name,
                                                     timeout, blocking);
}

nb::object reduce(Membership& self, Value array, Value out, const std::string& op_name, int root,
                  Value timeout, bool blocking) {
  if (is_value(array))
    return call_on_values(nb::find(self), "reduce", array, out, op_name, root, timeout, blocking);
  Loan loan = self.rank == root ? apart_or_in_place(array, out) : read_only(array);
  const Op op = reduction_of(loan, op_name);
  return run(self, std::move(loan), timeout, blocking,
             [&](Communicator& world, Buffer input, Buffer output, How how) {
               return world.reduce(input, output, op, root, how);
             });
}

nb::object broadcast(Membership& self, Value array, int root, Value timeout, bool blocking) {
  if (array.is_none() || is_value(array)) {
    return call_on_values(nb::find(self), "broadcast", array, nb::none(), "sum", root, timeout,
                          blocking);
  }
  const bool is_root = self.rank == root;
  Loan loan = is_root ? read_only(array) : write_only(array, "array");
  if (!loan.input.is_writable)
    copy_input(loan);  // An algorithm may hand the root its own values back.
  return run(self, std::move(loan), timeout, blocking,
             [&](Communicator& world, Buffer input, Buffer output, How how) {
               return world.broadcast(is_root ? input : output, root, how);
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
  if (out.is_none() && counts.is_none() && offsets.is_none() && is_value(array))
    return call_on_values(nb::find(self), "all_gather", array, out, "sum", 0, timeout, blocking);
  if (out.is_none()) {
    refuse_type(
        "all_gather needs out, an array with room for every rank's elements, unless it is given "
        "plain numbers; all_gather_object returns a list of anything");
  }
  Loan loan = apart(array, out);
  const UnevenBlocks blocks(counts, offsets, loan.input.element);
  const auto make = [&](Communicator& world, Buffer input, Buffer output, How how) {
    return blocks ? world.all_gather_v(input, output, *blocks, how)
                  : world.all_gather(input, output, how);
  };
  return run(self, std::move(loan), timeout, blocking, make, blocks ? Fills::part : Fills::all);
}

nb::object gather(Membership& self, Value array, Value out, int root, Value counts, Value offsets,
                  Value timeout, bool blocking) {
  if (counts.is_none() && offsets.is_none() && is_value(array))
    return call_on_values(nb::find(self), "gather", array, out, "sum", root, timeout, blocking);
  if (is_python_value(array))
    refuse_type("array is a number or a list, but with counts it must be an array, for its dtype");
  Loan loan = self.rank == root ? apart(array, out) : read_only(array);
  const UnevenBlocks blocks(counts, offsets, loan.input.element);
  const auto make = [&](Communicator& world, Buffer input, Buffer output, How how) {
    return blocks ? world.gather_v(input, output, *blocks, root, how)
                  : world.gather(input, output, root, how);
  };
  return run(self, std::move(loan), timeout, blocking, make, blocks ? Fills::part : Fills::all);
}

nb::object scatter(Membership& self, Value array, Value out, int root, Value counts, Value offsets,
                   Value timeout, bool blocking) {
  Loan loan = self.rank == root ? apart(array, out) : write_only(out, "out");
  const UnevenBlocks blocks(counts, offsets, loan.output.element);
  return run(self, std::move(loan), timeout, blocking,
             [&](Communicator& world, Buffer input, Buffer output, How how) {
               return blocks ? world.scatter_v(input, *blocks, output, root, how)
                             : world.scatter(input, output, root, how);
             });
}

nb::object all_to_all(Membership& self, Value array, Value out, Value counts, Value offsets,
                      Value out_counts, Value out_offsets, Value timeout, bool blocking) {
  if (counts.is_none() != out_counts.is_none())
    refuse_value("give both counts and out_counts, or neither");
  Loan loan = apart_or_in_place(array, out);
  const UnevenBlocks from(counts, offsets, loan.input.element);
  const UnevenBlocks to(out_counts, out_offsets, loan.input.element, "out_");
  const auto make = [&](Communicator& world, Buffer input, Buffer output, How how) {
    return from ? world.all_to_all_v(input, *from, output, *to, how)
                : world.all_to_all(input, output, how);
  };
  return run(self, std::move(loan), timeout, blocking, make, from ? Fills::part : Fills::all);
}

/// An all-gather of bytes that matches only one with the same label, and returns `make_result()`.
nb::object all_gather_labelled(Membership& self, const std::string& label, Value bytes, Value out,
                               nb::callable make_result, Value timeout, bool blocking) {
  Loan loan = apart(bytes, out);
  loan.input.element = loan.output.element = {Element::Kind::opaque, DataType::uint8, 1, label};
  loan.make_result = std::move(make_result);
  return run(self, std::move(loan), timeout, blocking,
             [](Communicator& world, Buffer input, Buffer output, How how) {
               return world.all_gather(input, output, how);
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
  bind_call(type, "scan", scan,
            "Rank r gets the reduction of the arrays of ranks 0 to r: in out, or else in place.",
            "array"_a, optional("out"), keywords, op);
  bind_call(type, "exclusive_scan", exclusive_scan,
            "As scan, of ranks 0 to r - 1. Rank 0 gets op's neutral value, such as 0 for a sum.",
            "array"_a, optional("out"), keywords, op);
  bind_call(type, "broadcast", broadcast, "Every rank's array gets the root's.", "array"_a.none(),
            keywords, root);
  bind_call(type, "reduce_scatter", reduce_scatter,
            "Rank r's out gets the reduction of block r of all arrays.", "array"_a, "out"_a,
            keywords, op, optional("counts"), optional("offsets"));
  bind_call(type, "all_gather", all_gather, "Block r of every out gets rank r's array.", "array"_a,
            optional("out"), keywords, optional("counts"), optional("offsets"));
  bind_call(type, "gather", gather, "Block r of the root's out gets rank r's array.", "array"_a,
            optional("out"), keywords, root, optional("counts"), optional("offsets"));
  bind_call(type, "scatter", scatter, "Rank r's out gets block r of the root's array.",
            "array"_a.none(), "out"_a, keywords, root, optional("counts"), optional("offsets"));
  bind_call(type, "all_to_all", all_to_all,
            "Block r of rank s's array becomes block s of rank r's out, or else of its array.",
            "array"_a, optional("out"), keywords, optional("counts"), optional("offsets"),
            optional("out_counts"), optional("out_offsets"));
  bind_call(type, "barrier", barrier, "Ends once every rank has begun it.", keywords);
  bind_call(type, "_all_gather_labelled", all_gather_labelled, "", "label"_a, "data"_a, "out"_a,
            "make_result"_a, keywords);
}

}  // namespace plait::python
