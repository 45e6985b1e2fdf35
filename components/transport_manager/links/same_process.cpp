// Rings in private memory. An offer is the number under which the driver holds one.

#include <map>
#include <string>

#include "components/transport_manager/links/drivers.hpp"
#include "components/transport_manager/links/ring_link.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

using Ring = std::shared_ptr<std::byte>;
using OfferedRings = std::map<std::string, Ring, std::less<>>;

Ring allocate_ring(const LinkShape& shape, Device& device) {
  return std::static_pointer_cast<std::byte>(device.allocate(ring_bytes(shape)));
}

RingPeer peer_at(Ring ring, Device& device) {
  return {.ring = std::move(ring),
          .ring_doorbell = [&device] { device.scheduler().ring(); },
          .heap_file = device.shared_file()};
}

class SameProcessEnd final : public LinkEnd {
 public:
  SameProcessEnd(const LinkShape& shape, Device& device, OfferedRings& offered, std::string name)
      : shape_(shape), device_(device), offered_(offered), name_(std::move(name)) {}
  ~SameProcessEnd() override { offered_.erase(name_); }

  Offer offer() override {
    offered_.emplace(name_, own_);
    return {.bytes = name_, .descriptors = {}};
  }

  void take(std::string_view offer, std::vector<Descriptor> /*descriptors*/) override {
    const auto found = offered_.find(offer);
    if (found == offered_.end()) throw Error(ErrorKind::peer_lost, "it has withdrawn its offer");
    link_ = make_ring_link(shape_, own_, peer_at(found->second, device_), device_);
  }

  std::unique_ptr<Link> finish(std::unique_ptr<Socket> /*socket*/) override {
    return std::move(link_);
  }

 private:
  LinkShape shape_;
  Device& device_;
  OfferedRings& offered_;
  std::string name_;
  Ring own_ = allocate_ring(shape_, device_);
  std::unique_ptr<Link> link_;
};

class SameProcessDriver final : public LinkDriver {
 public:
  explicit SameProcessDriver(Device& device) : device_(device) {}

  std::unique_ptr<LinkEnd> begin(const LinkShape& shape) override {
    return std::make_unique<SameProcessEnd>(shape, device_, offered_, std::to_string(++ends_));
  }

 private:
  Device& device_;
  OfferedRings offered_;
  std::uint64_t ends_ = 0;
};

}  // namespace

std::unique_ptr<LinkDriver> same_process_driver(Device& device) {
  return std::make_unique<SameProcessDriver>(device);
}

std::unique_ptr<Link> make_loop_link(const LinkShape& shape, Device& device) {
  const Ring ring = allocate_ring(shape, device);
  return make_ring_link(shape, ring, peer_at(ring, device), device);
}

}  // namespace plait
