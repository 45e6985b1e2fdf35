// What a peer can put on a link. The script plays that peer, and makes our own calls in between.

#include <algorithm>
#include <array>
#include <cstring>
#include <list>
#include <new>
#include <string>
#include <vector>

#include "apps/kit/memory_network.hpp"
#include "apps/kit/stepped_scheduler.hpp"
#include "bus/registry.hpp"
#include "components/dispatcher/post_office.hpp"
#include "components/transport_manager/links/drivers.hpp"
#include "components/transport_manager/links/ring_link.hpp"
#include "components/transport_manager/retry/session.hpp"
#include "platform/devices/builtin_devices.hpp"
#include "platform/os/memory.hpp"
#include "platform/os/shared_heap.hpp"
#include "tests/fuzz/refusal.hpp"
#include "tests/fuzz/script.hpp"
#include "tests/fuzz/targets.hpp"

namespace plait::fuzz {
namespace {

constexpr LinkShape shape{.frame_bytes = 256, .frames = 6};

class Stage {
 public:
  explicit Stage(std::string_view bytes) : script_(bytes) {}

  void play() {
    constexpr std::array scenes{&Stage::tcp_link, &Stage::retry_records, &Stage::messages,
                                &Stage::ring};
    (this->*scenes[script_.below(scenes.size())])();
  }

 private:
  std::unique_ptr<Socket> connect() {
    peer_ = network_.connect(listener_->address());
    return listener_->accept();
  }

  std::unique_ptr<Link> link_over(std::unique_ptr<Socket> socket) {
    return tcp_driver({scheduler_, *own_heap_, network_})->begin(shape)->finish(std::move(socket));
  }

  /// A header whose fields have these sizes, and a payload whose size is in one of them.
  void peer_writes(std::initializer_list<std::size_t> fields, std::size_t size_field) {
    std::string bytes;
    std::uint64_t payload_bytes = 0;
    for (std::size_t index = 0; const std::size_t width : fields) {
      const std::uint64_t value = script_.number();
      bytes.append(reinterpret_cast<const char*>(&value), width);
      if (index++ == size_field) payload_bytes = value;
    }
    bytes.append(std::min<std::uint64_t>(payload_bytes, 1U << 16U), 'x');
    if (script_.below(8) == 7) bytes = script_.text();
    const std::array pieces{std::as_bytes(std::span(bytes))};
    peer_->write(pieces, {});
  }

  void peer_writes_frame() { peer_writes({8, 4, 1, 3, 8}, 4); }

  void use(Link& link) {
    if (script_.below(2) == 0) {
      const std::size_t bytes = script_.number() % (shape.frame_bytes + 1);
      if (std::byte* room = link.reserve(bytes)) {
        std::memset(room, 0, bytes);
        link.commit({}, bytes);
      }
    } else if (Frame frame; link.peek(frame)) {
      require(frame.bytes <= shape.frame_bytes, "a frame is no larger than agreed");
      std::copy_n(frame.data, frame.bytes, copy_.begin());
      static_cast<void>(link.release());
    }
    link.flush();
    link.request_wake();
    link.closed();
  }

  void tcp_link() {
    network_.deliver_in_pieces(script_.below(256) + 1);
    const auto link = link_over(connect());
    while (!script_.ended()) script_.below(2) == 0 ? peer_writes_frame() : use(*link);
  }

  void retry_records() {
    const auto session = std::make_shared<Session>(scheduler_, [] {});
    std::unique_ptr<Socket> user = session->make_socket();
    session->carry_on(connect());
    std::vector<std::byte> data;
    while (!script_.ended()) {
      const unsigned action = script_.below(8);
      if (action == 0) session->carry_on(connect());
      if (action == 1) scheduler_.run();
      if (action == 2) peer_writes({8, 8, 8, 4, 4}, 3);
      if (action == 3) user.reset();
      if (!user || action < 4) continue;
      if (action == 4) user->shut_down();
      if (action == 5) data.resize(script_.number() % (1U << 18U));
      if (action == 6) user->read(data, nullptr);
      if (action == 7) user->write(std::array{Socket::Bytes(data)}, {});
      require(!user || user->unconfirmed_bytes() <= (1U << 20U) + 1, "a session keeps one window");
    }
    scheduler_.run();
  }

  void messages() {
    struct Posted {
      std::vector<std::uint16_t> data;
      std::array<Transfer, 1> batch;
    };
    std::list<Posted> posted;
    const auto group = std::make_shared<Group>("world", 0, 2, scheduler_);
    group->add_link(Lane::point_to_point, 1, link_over(connect()));
    const std::shared_ptr<Messenger> office = std::make_shared<PostOffice>(
        group, shape.frame_bytes, scheduler_, devices_, [](int /*peer*/) {});
    while (!script_.ended()) {
      const unsigned action = script_.below(4);
      if (action == 0) {
        peer_writes_frame();
        office->step({});
        continue;
      }
      Posted& call = posted.emplace_back();
      call.data.resize(script_.number() % 1024);
      call.batch[0] = {.sends = action == 1,
                       .peer = action == 2 ? any_rank : 1,
                       .tag = static_cast<int>(script_.below(2)),
                       .buffer = call.data};
      office->start(call.batch);
    }
  }

  void ring() {
    const std::size_t bytes = ring_bytes(shape);
    const auto allocate = [bytes] {
      constexpr std::align_val_t alignment{128};
      std::shared_ptr<std::byte> memory(static_cast<std::byte*>(operator new(bytes, alignment)),
                                        [](std::byte* used) { operator delete(used, alignment); });
      std::memset(memory.get(), 0, bytes);
      return memory;
    };
    const auto theirs = allocate();
    const Descriptor heap = create_memory_file("plait-fuzz", 8192);
    const auto link = make_ring_link(
        shape, allocate(), {.ring = theirs, .ring_doorbell = [] {}, .heap_file = heap.get()},
        *own_heap_);
    while (!script_.ended()) {
      if (script_.below(2) == 0) {
        use(*link);
        continue;
      }
      const std::size_t line = script_.below(18);
      const std::size_t offset = (line * 128) + script_.below(48);
      const std::uint64_t value = script_.number();
      std::memcpy(theirs.get() + offset, &value, 1U << script_.below(4));
    }
  }

  Script script_;
  kit::MemoryNetwork network_;
  kit::SteppedScheduler scheduler_;
  std::shared_ptr<SharedHeap> own_heap_ = std::make_shared<SharedHeap>();
  Registry parts_ = [] {
    Registry parts;
    parts.add(builtin_devices().front());
    return parts;
  }();
  Devices devices_{parts_, scheduler_, {}};
  std::unique_ptr<Listener> listener_ = network_.listen("unix:stage");
  std::unique_ptr<Socket> peer_;
  std::array<std::byte, shape.frame_bytes> copy_{};
};

}  // namespace

void frames(std::string_view bytes) {
  allow(ErrorKind::mismatch, [&] { allow(ErrorKind::internal, [&] { Stage(bytes).play(); }); });
}

}  // namespace plait::fuzz
