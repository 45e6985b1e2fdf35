#include "apps/library/startup/vigil.hpp"

#include <array>

#include "platform/random.hpp"

namespace plait {

Vigil::Vigil(Network& network, const std::string& host)
    : network_(network),
      host_(host + ' '),
      listener_(network.listen("unix:plait-" + random_hex(12))),
      sign_(host_ + listener_->address()) {}

void Vigil::watch(int rank, const std::string& sign) {
  watched_[rank] =
      sign.starts_with(host_ + "unix:") ? network_.connect(sign.substr(host_.size())) : nullptr;
}

bool Vigil::is_gone(int rank) {
  const auto found = watched_.find(rank);
  if (found == watched_.end() || !found->second) return false;
  std::array<std::byte, 1> nothing{};
  found->second->read(nothing, nullptr);
  return !found->second->ended().empty();
}

}  // namespace plait
