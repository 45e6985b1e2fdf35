#include "interfaces/collective/group.hpp"

#include <utility>

#include "interfaces/host/current_error.hpp"

namespace plait {

Group::Group(std::string name, int rank, int size, Scheduler& scheduler)
    : rank_(rank), peers_(size), name_(std::move(name)), scheduler_(scheduler) {}

Group::~Group() {
  for (Peer& peer : peers_) {
    for (auto& link : peer.links) delete link.load();
  }
}

void Group::add_link(Lane lane, int peer, std::unique_ptr<Link> link) {
  const auto index = static_cast<std::size_t>(lane);
  peers_[peer].links[index].store(link.release(), std::memory_order_release);
  link_counts_[index].fetch_add(1, std::memory_order_release);
  scheduler_.ring();
}

void Group::mark_left(int peer) {
  peers_[peer].left.store(true, std::memory_order_release);
  scheduler_.ring();
}

void Group::note_awaited(int peer, TimePoint now) {
  awaited_.store(peer);
  awaited_until_.store(now + Milliseconds(400));
}

std::optional<int> Group::awaited(TimePoint now) const {
  return now < awaited_until_.load() ? std::optional(awaited_.load()) : std::nullopt;
}

bool Group::fail(const Error& cause) {
  {
    const std::scoped_lock lock(cause_mutex_);
    if (cause_) return false;
    cause_ = copy_of(cause);
    failed_.store(true);
  }
  scheduler_.ring();
  return true;
}

Error Group::cause() const {
  const std::scoped_lock lock(cause_mutex_);
  return cause_ ? copy_of(*cause_) : Error(ErrorKind::internal, "the group has not failed");
}

}  // namespace plait
