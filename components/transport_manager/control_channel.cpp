#include "components/transport_manager/control_channel.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "interfaces/encoding.hpp"

namespace plait {
namespace {

using schema::Notice;

constexpr std::size_t most_stalls = CallLog::length;
constexpr Milliseconds compare_interval{200};

}  // namespace

std::vector<int> control_neighbours(int rank, int size) {
  std::set<int> neighbours;
  for (int distance = 1; distance < size; distance *= 2) {
    neighbours.insert({(rank + distance) % size, (rank - distance + size) % size});
  }
  return {neighbours.begin(), neighbours.end()};
}

ControlChannel::ControlChannel(Context& context, Group& group, std::function<void()> on_failure)
    : context_(context),
      group_(group),
      on_failure_(std::move(on_failure)),
      missing_(control_neighbours(group.rank(), group.size())) {}

ControlChannel::~ControlChannel() { context_.cancel(compare_again_); }

bool ControlChannel::expects(int peer) const { return std::ranges::binary_search(missing_, peer); }

void ControlChannel::add(int peer, const std::shared_ptr<Connection>& connection) {
  std::erase(missing_, peer);
  neighbours_[peer] = connection;
  connection->listen(
      [this, peer](const Packet& packet, auto& /*descriptors*/) {
        hear(peer, packet.as<Notice>());
      },
      [this, peer](const Error& cause) {
        if (!leaving_) {
          fail(
              {ErrorKind::peer_lost,
               fmt::format("group \"{}\" lost rank {}: it was killed, or exited without destroying "
                           "its communicator ({})",
                           group_.name(), peer, cause.what())});
        }
        neighbours_.erase(peer);
      });
  if (failure_told_) connection->send(failure_notice());
}

void ControlChannel::hear(int peer, Notice::Reader notice) {
  switch (notice.which()) {
    case Notice::LEFT:
      neighbours_.erase(peer);
      break;
    case Notice::FAILED:
      fail(decode(notice.getFailed()));
      break;
    case Notice::STALLED:
      report_stall(notice.getRank(), decode(notice.getStalled()));
      break;
  }
}

void ControlChannel::fail(const Error& cause) {
  group_.fail(cause);
  if (std::exchange(failure_told_, true)) return;
  tell_all(failure_notice());
  on_failure_();
}

std::string ControlChannel::failure_notice() const {
  return serialize<Notice>(
      [&](Notice::Builder notice) { encode(group_.cause(), notice.initFailed()); });
}

void ControlChannel::report_stall(int rank, const Signature& signature) {
  // When one rank is late, all others stall alike, and one notice of that is enough.
  if (std::ranges::find(stalls_, signature, &Stall::signature) != stalls_.end()) return;
  if (stalls_.size() == most_stalls) stalls_.pop_front();
  stalls_.push_back({rank, signature});
  tell_all(serialize<Notice>([&](Notice::Builder notice) {
    notice.setRank(rank);
    encode(signature, notice.initStalled());
  }));
  compare_stalls();
}

// A call that this rank has yet to make may never block, so nothing but a timer would get it
// compared.
void ControlChannel::compare_stalls() {
  context_.cancel(compare_again_);
  bool any_ahead = false;
  for (Stall& stall : stalls_) {
    const bool ahead =
        static_cast<std::int32_t>(stall.signature.number - group_.calls().latest()) > 0;
    any_ahead = any_ahead || ahead;
    if (ahead || std::exchange(stall.compared, true)) continue;
    const auto own = group_.calls().find(stall.signature.number);
    if (own && *own != stall.signature) {
      fail({ErrorKind::mismatch,
            fmt::format("on group \"{}\", {}", group_.name(),
                        describe_mismatch(group_.rank(), *own, stall.rank, stall.signature))});
    }
  }
  if (any_ahead && !failure_told_)
    compare_again_ = context_.after(compare_interval, [this] { compare_stalls(); });
}

void ControlChannel::leave() {
  if (group_.failed()) fail(group_.cause());
  tell_all(serialize<Notice>([](Notice::Builder notice) { notice.setLeft(); }));
  leaving_ = true;
}

void ControlChannel::tell_all(const std::string& notice) {
  if (leaving_) return;
  for (const auto& [peer, connection] : neighbours_) connection->send(notice);
}

}  // namespace plait
