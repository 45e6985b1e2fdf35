#pragma once

// The ways of timing that nccl-tests has. By default a `CallTimer` does what `measure` does in the
// race.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "apps/cli/measure/measure.hpp"
#include "apps/cli/measure/plait_group.hpp"

namespace plait {

/// When a rank waits for its calls, in the order of `-z`.
enum class Waiting : std::uint8_t {
  after_all,  ///< They are queued on a stream.
  after_each_with_barrier,
  after_each,
  after_each_iteration,  ///< Its calls are queued, and the barrier that follows is not timed.
};

/// Whose time counts, in the order of `-a`.
enum class Average : std::uint8_t { first_rank, mean, fastest, slowest };

struct Timing {
  /// It counts iterations.
  Schedule schedule;
  std::size_t calls_per_iteration = 1;
  /// The calls on fresh buffers that are checked. Unless there are none, so is a last call.
  std::size_t checks = 1;
  Waiting waiting = Waiting::after_each;
  Average average = Average::slowest;
  /// Leaves out the wait for queued calls.
  bool times_issuing = false;
  bool is_hypercube = false;
};

/// Checks and times calls on one communicator. Every rank must take part in each method.
class CallTimer {
 public:
  /// `referee` has the same ranks, and takes the calls that are no trial's.
  CallTimer(const Runtime& runtime, Communicator& world, Communicator& referee,
            const Timing& timing);

  /// The time is that of one call.
  Measurement measure(const Trial& trial);

  /// Makes one call, and waits for it.
  void call_once(const Trial& trial);
  /// It takes one more call to learn.
  std::string algorithm_of(const Trial& trial);

  double maximum(double value) { return referee_.maximum(value); }

 private:
  template <class Use>
  void with_call(const Trial& trial, Use use);
  template <class Call>
  double batch_us(const Trial& trial, Call& call, std::size_t calls);
  double average(double own);

  Communicator* world_;
  PlaitGroup referee_;
  Timing timing_;
  std::optional<Stream> stream_;
};

}  // namespace plait
