#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "interfaces/collective/link.hpp"
#include "interfaces/host/heap.hpp"
#include "interfaces/host/network.hpp"
#include "interfaces/host/scheduler.hpp"

namespace plait {

/// What a runtime gives a driver. All of it outlives the driver and its links.
struct LinkServices {
  Scheduler& scheduler;
  Heap& heap;
  Network& network;
};

/// How a network's switches treat the packets that one end of a link sends.
struct QualityOfService {
  std::uint8_t traffic_class = 0;
  std::uint8_t service_level = 0;  ///< At most 15.
};

/// The same at both ends of a link, except for `quality`.
struct LinkShape {
  std::size_t frame_bytes = 0;                     ///< A multiple of 64, below 16 MiB.
  std::uint32_t frames = Link::guaranteed_frames;  ///< At most 16.
  /// The link crosses hosts, and must keep its frames secret and unaltered. Its socket does that
  /// for the offers and for all else that it carries; the rest is up to the link.
  bool encrypted = false;
  QualityOfService quality = {};
};

/// One end of a link that is being opened. Each end makes an offer and takes the other's; once both
/// have, the link is finished. An end that is dropped between the two counts as closed.
class LinkEnd {
 public:
  struct Offer {
    std::string bytes;
    std::vector<int> descriptors;  ///< Open for as long as this end is.
  };

  virtual ~LinkEnd() = default;

  virtual Offer offer() = 0;
  /// Throws if it is not an offer of this kind and shape.
  virtual void take(std::string_view offer, std::vector<Descriptor> descriptors) = 0;
  /// The link may keep the socket over which the offers went.
  virtual std::unique_ptr<Link> finish(std::unique_ptr<Socket> socket) = 0;
};

/// Makes the links of one kind, for one runtime. One thread at a time uses it and its ends.
class LinkDriver {
 public:
  virtual ~LinkDriver() = default;
  virtual std::unique_ptr<LinkEnd> begin(const LinkShape& shape) = 0;
};

/// A kind of link, as the registry has it. Plait's are `same_process`, `shm`, `tcp` and `verbs`.
/// The setting `TRANSPORT` chooses one that was added, for all pairs of ranks.
struct LinkType {
  std::string name;
  /// Whose costs it has, and over which socket its offers go. One that is added is like
  /// `shared_memory`, for ranks of one host and with a Unix socket, or like `tcp`.
  LinkKind like = LinkKind::tcp;
  std::function<std::unique_ptr<LinkDriver>(const LinkServices&)> make_driver = {};
};

}  // namespace plait
