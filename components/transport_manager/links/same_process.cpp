// Rings in private memory. An offer is the number under which the driver holds one.

#include <map>
#include <string>

#include "components/transport_manager/links/drivers.hpp"
#include "components/transport_manager/links/ring_link.hpp"
#include "plait/error.hpp"
#include "platform/os/memory.hpp"

namespace plait {
namespace {

using Ring = std::shared_ptr<std::byte>;
using OfferedRings = std::map<std::string, Ring, std::less<>>;

Ring allocate_ring(const LinkShape& shape) { return map_private(ring_bytes(shape)); }

RingPeer peer_at(Ring ring, const LinkServices& services) {
  return {.ring = std::move(ring),
          .ring_doorbell = [&scheduler = services.scheduler] { scheduler.ring(); },
          .heap_file = services.heap.file()};
}

class SameProcessEnd final : public LinkEnd {
 public:
  SameProcessEnd(const LinkShape& shape, const LinkServices& services, OfferedRings& offered,
                 std::string name)
      : shape_(shape), services_(services), offered_(offered), name_(std::move(name)) {}
  ~SameProcessEnd() override { offered_.erase(name_); }

  Offer offer() override {
    offered_.emplace(name_, own_);
    return {.bytes = name_, .descriptors = {}};
  }

  void take(std::string_view offer, std::vector<Descriptor> /*descriptors*/) override {
    const auto found = offered_.find(offer);
    if (found == offered_.end()) throw Error(ErrorKind::peer_lost, "it has withdrawn its offer");
    link_ = make_ring_link(shape_, own_, peer_at(found->second, services_), services_.heap);
  }

  std::unique_ptr<Link> finish(std::unique_ptr<Socket> /*socket*/) override {
    return std::move(link_);
  }

 private:
  LinkShape shape_;
  LinkServices services_;
  OfferedRings& offered_;
  std::string name_;
  Ring own_ = allocate_ring(shape_);
  std::unique_ptr<Link> link_;
};

class SameProcessDriver final : public LinkDriver {
 public:
  explicit SameProcessDriver(const LinkServices& services) : services_(services) {}

  std::unique_ptr<LinkEnd> begin(const LinkShape& shape) override {
    return std::make_unique<SameProcessEnd>(shape, services_, offered_, std::to_string(++ends_));
  }

 private:
  LinkServices services_;
  OfferedRings offered_;
  std::uint64_t ends_ = 0;
};

}  // namespace

std::unique_ptr<LinkDriver> same_process_driver(const LinkServices& services) {
  return std::make_unique<SameProcessDriver>(services);
}

std::unique_ptr<Link> make_loop_link(const LinkShape& shape, const LinkServices& services) {
  const Ring ring = allocate_ring(shape);
  return make_ring_link(shape, ring, peer_at(ring, services), services.heap);
}

}  // namespace plait
