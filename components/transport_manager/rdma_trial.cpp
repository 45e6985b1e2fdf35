#include "components/transport_manager/rdma_trial.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>
#include <vector>

#include "interfaces/host/current_error.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;

/// More than a packet, so that a path that drops only full ones is found out too.
constexpr std::size_t trial_frame_bytes = 4096;
/// A lost packet is sent again after about a second.
constexpr std::chrono::seconds time_to_cross = 3s;
constexpr Milliseconds longest_trial_pause = 16ms;

/// The first rank after this one that it reaches by RDMA, and those for which this one is that.
std::vector<int> trial_peers(const Directory& directory, int rank, int size) {
  const auto at = [&](int distance) { return (rank + size + distance) % size; };
  const auto uses_rdma = [&](int one, int other) {
    return one != other && directory.kind_between(one, other) == LinkKind::verbs;
  };
  int ahead = 1;
  while (ahead < size && !uses_rdma(rank, at(ahead))) ++ahead;
  if (ahead >= size) return {};
  std::vector peers{at(ahead)};
  for (int back = 1; uses_rdma(rank, at(-back)) && !uses_rdma(at(-1), at(-back)); ++back)
    peers.push_back(at(-back));
  return peers;
}

}  // namespace

bool RdmaTrial::is_needed(const Directory& directory, const Group& group) {
  return directory.added_link().empty() &&
         !trial_peers(directory, group.rank(), group.size()).empty();
}

RdmaTrial::RdmaTrial(Context& context, LinkDrivers& drivers, const Group& group,
                     const Directory& directory, ControlChannel& control, TimePoint deadline,
                     Handlers handlers)
    : context_(context),
      group_(group),
      control_(control),
      deadline_(deadline),
      handlers_(std::move(handlers)),
      budget_{.shapes = {LinkShape{.frame_bytes = trial_frame_bytes}}},
      tried_(group.name(), group.rank(), group.size(), context.services().scheduler),
      opener_(drivers, tried_, directory, budget_,
              {.on_open = [this](Lane /*lane*/, int peer) { send_frame(peer); },
               .on_error =
                   [this](const Error& error) {
                     blame({Weight::error, error.what()});
                   }},
              schema::Handshake::Purpose::TRIAL) {
  try {
    handlers_.prepare();
    for (const int peer : trial_peers(directory, group.rank(), group.size())) {
      unproved_.emplace(peer, never);
      opener_.open(Lane::collective, peer);
    }
  } catch (...) {
    blame_error(current_error());
  }
  timer_ = context_.after(0ms, [this] { tick(1ms); });
}

void RdmaTrial::answer(Caller caller) {
  if (unproved_.contains(caller.rank) && caller.lane == Lane::collective)
    opener_.answer(std::move(caller));
}

void RdmaTrial::hear(int neighbour, schema::Notice::RdmaVerdict::Reader verdict) {
  const int distance = (group_.rank() - neighbour + group_.size()) % group_.size();
  if (verdict.getDistance() == distance)
    heard_[distance] = {static_cast<Weight>(verdict.getWeight()), verdict.getCause()};
}

void RdmaTrial::tick(Milliseconds pause) {
  if (group_.failed()) return;
  try {
    look_at_links();
  } catch (...) {
    blame_error(current_error());
  }
  // With a neighbour missing, the endpoint's own timeout says more.
  if (control_.missing().empty()) {
    const int distance = distance_;
    if ((unproved_.empty() || verdict_.weight != Weight::none) && agree()) {
      const auto on_verdict = handlers_.on_verdict;  // It may destroy this.
      on_verdict(std::string(verdict_.cause));
      return;
    }
    if (distance_ != distance) pause = 1ms;
    if (context_.now() >= deadline_) {
      control_.fail({ErrorKind::timeout,
                     fmt::format("start-up timed out: on group \"{}\", rank {} was still waiting "
                                 "for other ranks to try RDMA; check the firewall",
                                 group_.name(), group_.rank())});
    }
  }
  timer_ = context_.after(pause, [=, this] { tick(std::min(2 * pause, longest_trial_pause)); });
}

void RdmaTrial::send_frame(int peer) {
  unproved_[peer] = context_.now() + time_to_cross;
  Link& link = *tried_.link(Lane::collective, peer);
  if (std::byte* room = link.reserve(trial_frame_bytes)) {
    std::memset(room, 0, trial_frame_bytes);
    link.commit({}, trial_frame_bytes);
  }
}

void RdmaTrial::look_at_links() {
  std::erase_if(unproved_, [this](const auto& entry) {
    const auto [peer, silent_from] = entry;
    const auto pair = [&, peer = peer] {
      return fmt::format("ranks {} and {}", std::min(peer, group_.rank()),
                         std::max(peer, group_.rank()));
    };
    Link* link = tried_.link(Lane::collective, peer);
    const bool is_broken = link != nullptr ? link->closed() : tried_.has_left(peer);
    if (Frame frame; link != nullptr && link->flush() && link->peek(frame)) return true;
    if (is_broken) {
      blame({Weight::broken_link,
             fmt::format("the RDMA link between {} broke before it had carried a frame", pair())});
    } else if (context_.now() >= silent_from) {
      blame({Weight::silent_link,
             fmt::format("{} reach each other by TCP, but an RDMA write between them did not "
                         "arrive within {} s; check that the network carries RoCE or InfiniBand "
                         "between their ports, or choose others with PLAIT_IB_DEVICE",
                         pair(), time_to_cross.count())});
    }
    return false;
  });
}

// Once this rank has told its verdict, a new complaint would reach only some of the others.
void RdmaTrial::blame(const Verdict& verdict) {
  if (distance_ == 1 && !has_told_) adopt(verdict);
}

void RdmaTrial::adopt(const Verdict& verdict) {
  if (std::tie(verdict.weight, verdict_.cause) > std::tie(verdict_.weight, verdict.cause))
    verdict_ = verdict;
}

void RdmaTrial::blame_error(const Error& error) {
  unproved_.clear();
  blame({Weight::error, fmt::format("on rank {}, {}", group_.rank(), error.what())});
}

bool RdmaTrial::agree() {
  for (; distance_ < group_.size(); distance_ *= 2, has_told_ = false) {
    if (!std::exchange(has_told_, true)) {
      control_.tell_neighbours([this](schema::Notice::Builder notice) {
        auto verdict = notice.initRdmaVerdict();
        verdict.setDistance(distance_);
        verdict.setWeight(static_cast<std::uint8_t>(verdict_.weight));
        verdict.setCause(verdict_.cause);
      });
    }
    if (!heard_.contains(distance_)) return false;
    adopt(heard_.at(distance_));
  }
  return true;
}

}  // namespace plait
