#pragma once

#include <memory>
#include <string>

#include "components/dispatcher/executor.hpp"
#include "interfaces/host/tracer.hpp"

namespace plait {

/// Wraps what serves one rank's calls on one group, so that it reports to a tracer.
class GroupTrace {
 public:
  /// `identity` is as in `TraceSeat`. With `one_machine`, all ranks read the same clock.
  GroupTrace(Tracer& tracer, const Group& group, std::int64_t identity, bool one_machine);

  [[nodiscard]] std::shared_ptr<Messenger> wrap(std::shared_ptr<Messenger> messenger) const;

  /// `make` makes the executable, with the links that it is given.
  using Maker = std::function<std::shared_ptr<Executable>(const LinkWrapper&)>;
  [[nodiscard]] std::shared_ptr<Executable> wrap(std::string algorithm, const Maker& make) const;

  /// As `bind_plan`.
  [[nodiscard]] std::shared_ptr<Executable> bind(const Plan& plan, Binding binding,
                                                 Device& device) const;

  [[nodiscard]] Tracer& tracer() const { return *tracer_; }
  /// For an event of this rank, on the track of its collectives, or on the `part` next to it.
  [[nodiscard]] TraceLabel label(TraceLabel::Kind kind, std::string name,
                                 const std::string& part = "") const;
  [[nodiscard]] Lateness lateness_of(Collective collective) const;

  /// A call is recorded when it ends, which one that hangs never does. So one that is about to
  /// sleep, long after it began, says whom it waits for. Returns whether it did.
  bool note_wait(const std::string& call, TimePoint begin, const Obstacles& obstacles) const;

 private:
  Tracer* tracer_;
  std::string group_name_;
  TraceSeat seat_;
  bool one_machine_;
};

}  // namespace plait
