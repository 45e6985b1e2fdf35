#include "apps/python/core/event.hpp"

#include <atomic>
#include <future>
#include <tuple>
#include <utility>

#include "apps/python/core/gil.hpp"
#include "apps/python/signals.hpp"
#include "plait/error.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

/// A queued call's share of its loan.
struct Share {
  std::shared_ptr<Loan> loan;
  Share* next = nullptr;
};

/// A stack without a lock, which a fork could leave taken.
constinit std::atomic<Share*> ended_shares = nullptr;

class QueuedCall {
 public:
  QueuedCall(Event event, std::shared_ptr<Loan> loan)
      : event_(std::move(event)), loan_(std::move(loan)) {}

  bool poll() {
    try {
      if (!event_.poll()) return false;
    } catch (const Error&) {
      return_arrays();
      throw;
    }
    return_arrays();
    return true;
  }

  nb::object wait() {
    if (!poll()) {
      try {
        without_gil([&] { await_end(); });
      } catch (const Error&) {
        if (PyErr_Occurred() == nullptr) poll();
        throw;
      }
      return_arrays();
    }
    return loan_->result();
  }

 private:
  /// Ctrl-C reaches only the thread that runs a stream's work, so the other threads leave that work
  /// to the main one or to a device thread. In a forked child `wait` refuses.
  void await_end() const {
    if (!is_main_thread() && ::getpid() == process_) {
      const auto ended = std::make_shared<std::promise<void>>();
      event_.on_completion([ended](const std::exception_ptr& /*error*/) { ended->set_value(); });
      ended->get_future().wait();
    }
    event_.wait();
  }

  /// Dropping them may run any Python code, so they leave the loan first.
  void return_arrays() {
    const std::tuple returned{std::move(loan_->input.owner), std::move(loan_->output.owner),
                              std::move(loan_->caller), std::move(loan_->copy),
                              std::move(loan_->copy_on_card)};
    drop_ended_loans();
  }

  pid_t process_ = ::getpid();
  Event event_;
  std::shared_ptr<Loan> loan_;
};

}  // namespace

nb::object Loan::result() const {
  if (!received) return nb::none();
  const std::size_t width = output.element.width;
  return nb::cast(Received{received->source, width == 0 ? 0 : received->count / width});
}

void keep_until(const Event& event, std::shared_ptr<Loan> loan) {
  event.on_completion([share = new Share{std::move(loan)}](const std::exception_ptr& /*error*/) {
    share->next = ended_shares.load();
    while (!ended_shares.compare_exchange_weak(share->next, share)) {
    }
  });
}

nb::object watch(Event event, std::shared_ptr<Loan> loan) {
  keep_until(event, loan);
  // A signal handler may have raised while the call was being queued.
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return nb::cast(QueuedCall(std::move(event), std::move(loan)));
}

void drop_ended_loans() {
  if (ended_shares.load(std::memory_order_relaxed) == nullptr) return;
  for (Share* share = ended_shares.exchange(nullptr); share != nullptr;)
    delete std::exchange(share, share->next);
}

void bind_event(nb::module_& module) {
  nb::class_<Received>(module, "Received", "What a receive matched.")
      .def_ro("source", &Received::source, "The rank that sent the message.")
      .def_ro("count", &Received::count, "The message's elements.")
      .def("__repr__", [](const Received& received) {
        return nb::str("Received(source={}, count={})").format(received.source, received.count);
      });

  nb::class_<QueuedCall>(module, "Event", nb::is_generic(),
                         "The end of a call with blocking=False. Dropping it cancels nothing.")
      .def("poll", &QueuedCall::poll, "Whether the call has ended. Raises its error.")
      .def("wait", &QueuedCall::wait,
           "Waits for the call, and returns or raises what a blocking one would.");
}

}  // namespace plait::python
