#include "components/transport_manager/rendezvous/death_watch.hpp"

#include <fmt/core.h>

#include <array>
#include <sstream>

#include "platform/os/random.hpp"

namespace plait {

DeathWatch::DeathWatch(Network& network, const Clock& clock, const std::string& host,
                       TimePoint since)
    : network_(network),
      host_(host + ' '),
      since_(since),
      listener_(network.listen("unix:plait-" + random_hex(12))),
      sign_(fmt::format("{}{} {}", host_, listener_->address(),
                        clock.now().time_since_epoch().count())) {}

void DeathWatch::watch(int rank, const std::string& sign) {
  std::unique_ptr<Socket>& watch = watched_[rank];
  if (!sign.starts_with(host_ + "unix:")) return;
  std::string address;
  TimePoint::rep signed_at = 0;
  std::istringstream(sign.substr(host_.size())) >> address >> signed_at;
  watch = network_.connect(address);
  if (signed_at < since_.time_since_epoch().count() && is_gone(rank)) watch.reset();
}

bool DeathWatch::is_gone(int rank) {
  const auto found = watched_.find(rank);
  if (found == watched_.end() || !found->second) return false;
  std::array<std::byte, 1> nothing{};
  found->second->read(nothing, nullptr);
  return !found->second->ended().empty();
}

}  // namespace plait
