#include "apps/python/core/event.hpp"

#include <nanobind/ndarray.h>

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
  bool has_succeeded = false;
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
    take_result();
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
      take_result();
    }
    return result_;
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

  void take_result() {
    loan_->unpack_message();
    return_arrays();
    if (result_.is_valid()) return;
    nb::object made = loan_->result();
    // That may have let another thread make one, which its caller now has.
    if (!result_.is_valid()) result_ = std::move(made);
  }

  /// Dropping them may run any Python code, so they leave the loan first.
  void return_arrays() {
    const std::tuple returned{std::move(loan_->input.owner),  std::move(loan_->output.owner),
                              std::move(loan_->caller),       std::move(loan_->copy),
                              std::move(loan_->copy_on_card), std::move(loan_->output_copy)};
    drop_ended_loans();
  }

  pid_t process_ = ::getpid();
  Event event_;
  std::shared_ptr<Loan> loan_;
  nb::object result_;
};

Received received_by(const Loan& loan) {
  Received received = *loan.received;
  const std::size_t width = loan.output.element.width;
  received.count = width == 0 ? 0 : received.count / width;
  return received;
}

nb::ndarray<nb::numpy, std::uint8_t> array_of_message(const Loan& loan) {
  using Kept = std::shared_ptr<AllocatedMessage>;
  const nb::capsule owner(new Kept(loan.message),
                          [](void* held) noexcept { delete static_cast<Kept*>(held); });
  return {loan.message->bytes.get(), {loan.received->count}, owner};
}

}  // namespace

void Loan::unpack_message() {
  if (!received || !output_copy) return;
  Packing::unpack(output_copy.get(), received_by(*this).count, output).run_to_end();
  output_copy.reset();
}

nb::object Loan::result() const {
  if (message) return make_result(array_of_message(*this), received_by(*this));
  if (make_result.is_valid()) return make_result();
  return received ? nb::cast(received_by(*this)) : nb::none();
}

void keep_until(const Event& event, std::shared_ptr<Loan> loan) {
  event.on_completion([share = new Share{std::move(loan)}](const std::exception_ptr& error) {
    share->has_succeeded = !error;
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
  for (Share* share = ended_shares.exchange(nullptr); share != nullptr;) {
    if (share->has_succeeded) share->loan->unpack_message();
    delete std::exchange(share, share->next);
  }
}

void bind_event(nb::module_& module) {
  nb::class_<Received>(module, "Received", "What a receive or a probe matched.")
      .def_ro("source", &Received::source, "The rank that sent the message.")
      .def_ro("count", &Received::count, "The message's elements.")
      .def_ro("tag", &Received::tag, "The tag that it was sent with.")
      .def("__repr__", [](const Received& received) {
        return nb::str("Received(source={}, count={}, tag={})")
            .format(received.source, received.count, received.tag);
      });

  nb::class_<QueuedCall>(module, "Event", nb::is_generic(),
                         "The end of a call with blocking=False. Dropping it cancels nothing.")
      .def("poll", &QueuedCall::poll, "Whether the call has ended. Raises its error.")
      .def("wait", &QueuedCall::wait,
           "Waits for the call, and returns or raises what a blocking one would.");
}

}  // namespace plait::python
