// Rings in memory files. An offer is the address of the process, and four descriptors: the ring,
// and the runtime's doorbell, heap and vital sign.

#include <sys/stat.h>

#include <cstring>
#include <map>

#include "components/transport_manager/links/drivers.hpp"
#include "components/transport_manager/links/ring_link.hpp"
#include "plait/error.hpp"
#include "platform/os/memory.hpp"
#include "platform/os/random.hpp"
#include "platform/os/system_error.hpp"
#include "platform/os/variables.hpp"
#include "platform/threads/reactor.hpp"

namespace plait {
namespace {

/// All links to one runtime share its two descriptors.
class PeerRuntimes {
 public:
  struct Files {
    Descriptor doorbell;
    Descriptor heap;
    VitalSign vital_sign;
  };

  std::shared_ptr<const Files> share(Files files) {
    struct stat heap {};
    if (::fstat(files.heap.get(), &heap) != 0) throw_system_error("identify a peer's heap");
    std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<const Files>& known = known_[heap.st_ino];
    std::shared_ptr<const Files> shared = known.lock();
    if (!shared) known = shared = std::make_shared<const Files>(std::move(files));
    return shared;
  }

 private:
  std::map<ino_t, std::weak_ptr<const Files>> known_;
};

class SharedMemoryEnd final : public LinkEnd {
 public:
  SharedMemoryEnd(const LinkShape& shape, const LinkServices& services, PeerRuntimes& runtimes,
                  const ProcessMemory::Address& address, bool single_copy)
      : shape_(shape),
        services_(services),
        runtimes_(runtimes),
        address_(address),
        single_copy_(single_copy) {}

  Offer offer() override {
    return {.bytes = {reinterpret_cast<const char*>(&address_), sizeof address_},
            .descriptors = {file_.get(), services_.scheduler.doorbell(), services_.heap.file(),
                            services_.scheduler.vital_sign()}};
  }

  void take(std::string_view offer, std::vector<Descriptor> descriptors) override {
    ProcessMemory::Address address;
    if (descriptors.size() != 4 || offer.size() != sizeof address)
      throw Error(ErrorKind::internal, "a peer offered no shared memory");
    std::memcpy(&address, offer.data(), sizeof address);
    const auto files = runtimes_.share(
        {std::move(descriptors[1]), std::move(descriptors[2]), VitalSign(descriptors[3].get())});
    RingPeer peer{.ring = map_whole_file(descriptors[0].get(), ring_bytes(shape_), Access::write),
                  .ring_doorbell = [files] { signal_event(files->doorbell.get()); },
                  .heap_file = files->heap.get(),
                  .vital_sign = {files, &files->vital_sign},
                  .memory = ProcessMemory(address, single_copy_)};
    link_ = make_ring_link(shape_, ring_, std::move(peer), services_.heap);
  }

  std::unique_ptr<Link> finish(std::unique_ptr<Socket> /*socket*/) override {
    return std::move(link_);
  }

 private:
  LinkShape shape_;
  LinkServices services_;
  PeerRuntimes& runtimes_;
  ProcessMemory::Address address_;
  bool single_copy_;
  Descriptor file_ = create_memory_file("plait-link", ring_bytes(shape_));
  std::shared_ptr<std::byte> ring_ = map_whole_file(file_.get(), ring_bytes(shape_), Access::write);
  std::unique_ptr<Link> link_;
};

class SharedMemoryDriver final : public LinkDriver {
 public:
  explicit SharedMemoryDriver(const LinkServices& services) : services_(services) {}

  std::unique_ptr<LinkEnd> begin(const LinkShape& shape) override {
    return std::make_unique<SharedMemoryEnd>(shape, services_, runtimes_,
                                             ProcessMemory::address_with(mark_), single_copy_);
  }

 private:
  LinkServices services_;
  PeerRuntimes runtimes_;
  bool single_copy_ = whole_variable("PLAIT_SINGLE_COPY", 0, 1) != 0;
  std::uint64_t mark_ = std::stoull(random_hex(8), nullptr, 16);
};

}  // namespace

std::unique_ptr<LinkDriver> shared_memory_driver(const LinkServices& services) {
  return std::make_unique<SharedMemoryDriver>(services);
}

}  // namespace plait
