#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <optional>
#include <utility>

#include "apps/python/core/event.hpp"
#include "apps/python/core/gil.hpp"
#include "apps/python/core/options.hpp"
#include "apps/python/group.hpp"

namespace plait::python {

/// `plait.Communicator`.
struct Membership {
  Membership(const Runtime& runtime, Communicator communicator);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();

  /// Calls `start(loan, queued, how)` without the GIL. Returns the call's result if `blocking`, and
  /// else a `plait.Event`.
  template <class Start>
  nanobind::object run(Loan&& loan, nanobind::handle timeout, bool blocking, Start start) {
    drop_ended_loans();
    CallOptions how;
    how.timeout = time_of(timeout, "timeout");
    if (const auto& card = loan.input.card ? loan.input.card : loan.output.card)
      how.after = card->stream;
    if (blocking) {
      without_gil([&] { start(loan, false, how); });
      return loan.result();
    }
    loan.caller = nanobind::find(*this);
    auto kept = std::make_shared<Loan>(std::move(loan));
    Event event;
    {
      const GilReleased released;
      try {
        event = start(*kept, true, how);
      } catch (const Error&) {
        // A collective may have queued its copies.
        if (!kept->received && (kept->copy || kept->output_copy)) keep_until(group.record(), kept);
        throw;
      }
    }
    return watch(std::move(event), std::move(kept));
  }

  int rank;
  int size;
  Group group;
};

/// Adds a method whose last two parameters are the keywords `timeout` and `blocking`.
template <class Method, class... Parameters>
void bind_call(nanobind::class_<Membership>& type, const char* name, Method method, const char* doc,
               const Parameters&... parameters) {
  type.def(name, method, parameters..., nanobind::arg("timeout") = nanobind::none(),
           nanobind::arg("blocking") = true, doc);
}

/// Of a receive, where None is any.
int source_of(std::optional<int> source);
int tag_of(std::optional<int> tag);

/// The class and its life cycle. The others add its calls.
void bind_communicator(nanobind::module_& module);
void bind_collectives(nanobind::module_& module);
void bind_transfers(nanobind::module_& module);
void bind_objects(nanobind::module_& module);

}  // namespace plait::python
