// A real transport manager is rank 1 of three and hosts a store, on a network in memory. The script
// plays the other ranks, strangers, the clock and the library.

#include <array>
#include <string>
#include <utility>

#include "apps/kit/memory_network.hpp"
#include "apps/kit/node.hpp"
#include "apps/kit/stepped_scheduler.hpp"
#include "components/transport_manager/directory.hpp"
#include "components/transport_manager/transport_manager.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/collective/group.hpp"
#include "interfaces/host/actor_names.hpp"
#include "tests/fuzz/packets.hpp"
#include "tests/fuzz/targets.hpp"

namespace plait::fuzz {
namespace {

constexpr int own_rank = 1;
constexpr int size = 3;
/// With the longest pause, this stays short of the time for a start-up.
constexpr int most_actions = 100;

Registry components() {
  Registry registry;
  add_transport_manager(registry);
  return registry;
}

class Meeting {
 public:
  explicit Meeting(std::string_view bytes) : script_(bytes) {
    opened_ = ask<schema::OpenEndpoint>([](auto request) {
                request.initWhereabouts().setHost("own");
                request.setNetworkHost("own");
              }).get();
    node_.ask(actors::transport_manager, Payload::make<schema::HostStore>([](auto request) {
                request.setAddress("tcp:store:1");
              }));
    for (auto& listener : listeners_) listener = network_.listen("tcp:peer:0");
    scheduler_.run();
  }
  ~Meeting() {
    node_.bus.stop();
    scheduler_.clear();
  }

  void play() {
    for (int actions = 0; actions < most_actions && !script_.ended(); ++actions) {
      act(sockets_[script_.below(sockets_.size())]);
      // Enough turns for both proofs.
      for (int turn = 0; turn < 3; ++turn) {
        scheduler_.run();
        for (const auto& socket : sockets_) {
          if (socket) socket->read(ignored_, nullptr);
        }
      }
      require(has_insider_ || !group_->failed(), "a stranger cannot fail a group");
    }
  }

 private:
  template <class Request, class Fill>
  kit::Answer ask(Fill fill) {
    kit::Answer answer =
        node_.ask(actors::transport_manager, Payload::make<Request>([&](auto request) {
                    request.setGroup(handle_);
                    fill(request);
                  }));
    scheduler_.run();
    return answer;
  }

  [[nodiscard]] schema::Contact::Reader contact() const {
    return opened_.as<schema::OpenEndpoint::Reply>().getContact();
  }

  void act(std::unique_ptr<Socket>& socket) {
    const unsigned action = script_.below(10);
    const std::string address = contact().getNetworkAddress();
    has_insider_ = has_insider_ || action == 1 || action == 3;
    if (action == 0) socket = network_.connect(address);
    if (action == 1) socket = dial(network_, address, endpoint_credentials(contact().getKey(), ""));
    if (action == 2) socket = dial(network_, "tcp:store:1", {});
    if (action == 3) socket = accept();
    if (action == 4) socket.reset();
    if (action == 5) scheduler_.advance(Milliseconds(4 * script_.below(256)));
    if (action == 6) request();
    if (action >= 7 && socket) {
      const std::string bytes = action == 7 ? std::string(script_.text()) : draw_packet(script_);
      socket->write(std::array{std::as_bytes(std::span(bytes))}, {});
    }
  }

  std::unique_ptr<Socket> accept() {
    std::unique_ptr<Socket> socket = listeners_[script_.below(size)]->accept();
    if (!socket || script_.below(4) == 3) return socket;
    return authenticate_as_called(std::move(socket), endpoint_credentials("", ""));
  }

  void request() {
    const unsigned kind = script_.below(5);
    if (kind == 0) ask<schema::Join>([this](auto request) { describe_job(request); });
    if (kind == 1) {
      ask<schema::OpenLinks>([this](auto request) {
        request.setLane(script_.below(2));
        request.initPeers(1).set(0, static_cast<int>(script_.below(size)));
      });
    }
    if (kind == 2) ask<schema::Regroup>([](auto request) { request.setPatienceMs(500); });
    if (kind == 3) {
      has_insider_ = true;
      ask<schema::ReportTimeout>([](auto request) { request.setNumber(1); });
    }
    if (kind == 4 && !std::exchange(closed_, true)) ask<schema::CloseEndpoint>([](auto) {});
  }

  void describe_job(schema::Join::Builder request) {
    auto contacts = request.initContacts(size);
    for (int rank = 0; rank < size; ++rank)
      contacts[rank].setNetworkAddress(listeners_[rank]->address());
    contacts.setWithCaveats(own_rank, contact());
    encode(Topology{.super_pods = {{{0}, {1}, {2}}}}, request.initTopology());
    request.setBufferBytes(1U << 20U);
    request.setHeartbeatLimitMs(2000);
    request.setRetryLevels(script_.below(4));
  }

  Script script_;
  kit::MemoryNetwork network_;
  kit::SteppedScheduler scheduler_;
  kit::Node node_{components(), scheduler_, network_};
  std::shared_ptr<Group> group_ = std::make_shared<Group>("world", own_rank, size, scheduler_);
  Handle handle_ = node_.handles.put(group_);
  Payload opened_;
  std::array<std::unique_ptr<Listener>, size> listeners_;
  std::array<std::unique_ptr<Socket>, 4> sockets_;
  std::array<std::byte, 1024> ignored_{};
  bool has_insider_ = false;
  bool closed_ = false;
};

}  // namespace

void handshake(std::string_view bytes) { Meeting(bytes).play(); }

}  // namespace plait::fuzz
