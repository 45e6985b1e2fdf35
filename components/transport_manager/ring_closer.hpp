#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "components/transport_manager/caller.hpp"
#include "components/transport_manager/control_channel.hpp"
#include "components/transport_manager/directory.hpp"

namespace plait {

/// Keeps the control channel in one piece while ranks leave in good order: each rank stays
/// connected to the next higher one that is still there, around the ring.
class RingCloser {
 public:
  /// `files_for` gives what goes with a greeting to that rank. `silence_limit` is the heartbeats'.
  RingCloser(Context& context, Group& group, ControlChannel& channel, const Directory& directory,
             std::function<std::vector<int>(int peer)> files_for, Milliseconds silence_limit);
  RingCloser(const RingCloser&) = delete;
  RingCloser& operator=(const RingCloser&) = delete;
  ~RingCloser() { context_.cancel(timer_); }

  /// After a neighbour has left.
  void close_soon();
  /// Another rank's ring closer is calling.
  void answer(const Caller& caller);

 private:
  void close();
  void hear(const Packet& packet, const std::vector<Descriptor>& files);
  void hang_up();

  Context& context_;
  Group& group_;
  ControlChannel& channel_;
  const Directory& directory_;
  std::function<std::vector<int>(int)> files_for_;
  Milliseconds silence_limit_;
  int successor_;
  std::shared_ptr<Connection> call_;  // To the successor, until it answers.
  Context::Timer timer_ = 0;
};

}  // namespace plait
