#include "components/transport_manager/ring_closer.hpp"

#include <fmt/format.h>

#include <utility>

#include "interfaces/host/current_error.hpp"

namespace plait {
namespace {

using schema::Handshake;

/// Ranks mostly leave together, and then nobody needs a new connection.
constexpr Milliseconds time_to_leave_too{200};

}  // namespace

RingCloser::RingCloser(Context& context, Group& group, ControlChannel& channel,
                       const Directory& directory, std::function<std::vector<int>(int)> files_for,
                       Milliseconds silence_limit)
    : context_(context),
      group_(group),
      channel_(channel),
      directory_(directory),
      files_for_(std::move(files_for)),
      silence_limit_(silence_limit),
      successor_((group.rank() + 1) % group.size()) {}

void RingCloser::close_soon() {
  if (timer_ == 0 && !call_) timer_ = context_.after(time_to_leave_too, [this] { close(); });
}

void RingCloser::hang_up() {
  call_.reset();
  context_.cancel(std::exchange(timer_, 0));
}

void RingCloser::close() {
  hang_up();
  if (successor_ == group_.rank() || channel_.has(successor_) || channel_.expects(successor_))
    return;
  const bool local = directory_.shares_host_with(successor_);
  try {
    call_ = directory_.dial(successor_, local);
    say_hello(*call_, group_.rank(), Handshake::Purpose::CONTROL, files_for_(successor_));
  } catch (...) {
    channel_.fail(current_error());
    return;
  }
  call_->listen([this](const Packet& packet, const auto& files) { hear(packet, files); },
                [this](const Error& cause) {
                  // A fault of this machine says nothing about the other rank.
                  if (cause.kind() == ErrorKind::system) {
                    channel_.fail(cause);
                    return;
                  }
                  group_.mark_left(successor_);
                  successor_ = (successor_ + 1) % group_.size();
                  close();
                });
  if (local || silence_limit_ == Milliseconds::max()) return;
  timer_ = context_.after(silence_limit_, [this] {
    channel_.fail({ErrorKind::peer_lost,
                   fmt::format("group \"{}\" lost rank {}: it is silent, so its host is cut off or "
                               "it is stopped",
                               group_.name(), successor_)});
  });
}

void RingCloser::hear(const Packet& packet, const std::vector<Descriptor>& files) {
  const std::shared_ptr<Connection> connection = call_;
  hang_up();
  if (packet.as<Handshake>().isWelcome()) {
    channel_.add(successor_, connection, files);
  } else {
    close_soon();
  }
}

// Of two ranks that call each other, the lower one's call counts.
void RingCloser::answer(const Caller& caller) {
  const bool crossed = call_ && caller.rank == successor_;
  if (channel_.has(caller.rank) || (crossed && group_.rank() < caller.rank)) {
    caller.connection->send<Handshake>([](Handshake::Builder packet) { packet.setCrossed(); });
    return;
  }
  if (crossed) hang_up();
  caller.welcome(files_for_(caller.rank));
  channel_.add(caller.rank, caller.connection, caller.descriptors);
}

}  // namespace plait
