#include "components/transport_manager/rendezvous/rendezvous.hpp"

#include <fmt/format.h>

#include <optional>
#include <utility>

#include "components/transport_manager/rendezvous/meeting.hpp"
#include "interfaces/host/current_error.hpp"

namespace plait {
namespace {

/// A rank's swaps. A card's first byte says which of them it belongs to.
class Swaps {
 public:
  Swaps(const Clock& clock, schema::OpenRendezvous::Reader request)
      : seat{request.getRank(), request.getSize()},
        deadline(later(clock.now(), Milliseconds(request.getTimeoutMs()))),
        clock_(clock),
        name_(request.getName()) {}

  std::vector<std::string> next(Store& store, const std::string& card, DeathWatch* deaths) {
    ++step_;
    std::vector cards = swap_cards(store, name_, seat, step_ + card, clock_, deadline, deaths);
    for (std::size_t rank = 0; rank < cards.size(); ++rank) {
      if (!cards[rank].starts_with(step_)) {
        throw Error(ErrorKind::peer_lost,
                    fmt::format("rank {} is at another step of start-up: a rank was restarted "
                                "meanwhile, or has another version of Plait",
                                rank));
      }
      cards[rank].erase(0, 1);
    }
    return cards;
  }

  const Seat seat;
  const TimePoint deadline;

 private:
  const Clock& clock_;
  std::string name_;
  char step_ = '0';
};

/// The host's store is there already, and passes on no failure. A rank's end shows it.
class AtHostsStore final : public Rendezvous {
 public:
  AtHostsStore(const Services& services, Swaps swaps, schema::OpenRendezvous::Given::Reader given,
               TimePoint since, const Clock& clock)
      : swaps_(std::move(swaps)),
        store_(services.handles.take<Store>(given.getStore())),
        deaths_(services.network, clock, given.getHost(), since) {}

  std::string enter(std::function<void()> /*check*/) override { return ""; }
  std::vector<std::string> swap(const std::string& card) override {
    return swaps_.next(*store_, card, &deaths_);
  }
  void finish() override {}
  void report(const Error& /*cause*/) override {}

 private:
  Swaps swaps_;
  std::shared_ptr<Store> store_;
  DeathWatch deaths_;
};

MeetingPoint point_of(schema::MeetingPoint::Reader from) {
  MeetingPoint point{.unix_address = from.getUnixAddress(),
                     .host = from.getHost(),
                     .credentials = {from.getLabel(), from.getSecret()},
                     .opened_by_rank_0 = from.getOpenedByRank0(),
                     .nameless = from.getNameless()};
  for (const std::uint16_t port : from.getPorts()) point.ports.push_back(port);
  return point;
}

class AtBuiltinStore final : public Rendezvous {
 public:
  AtBuiltinStore(Network& network, Scheduler& scheduler, Swaps swaps,
                 schema::MeetingPoint::Reader point, const StoreOpener& open_store)
      : swaps_(std::move(swaps)),
        client_(network, scheduler, point_of(point), swaps_.seat, swaps_.deadline) {
    for (const auto address : point.getAddressesToOpen()) addresses_.emplace_back(address);
    if (point.hasAddressesToOpen()) open(open_store);
  }

  std::string enter(std::function<void()> check) override {
    client_.check_with(std::move(check));
    client_.refuse_twin(addresses_);
    if (refusal_) throw Error(*refusal_);
    client_.find();
    return client_.reached_host();
  }
  std::vector<std::string> swap(const std::string& card) override {
    return swaps_.next(client_, card, nullptr);
  }
  void finish() override { client_.say_goodbye(); }
  void report(const Error& cause) override { client_.report(cause); }

 private:
  /// At the first of the addresses that is free.
  void open(const StoreOpener& open_store) {
    refusal_.emplace(ErrorKind::system, "the root's name has no address");
    for (const std::string& address : addresses_) {
      try {
        client_.own(open_store(address, client_.point()));
        refusal_.reset();
        return;
      } catch (...) {
        refusal_ = current_error();
      }
    }
  }

  Swaps swaps_;
  StoreClient client_;
  std::vector<std::string> addresses_;
  /// It waits, since a twin job that holds the address is the better explanation.
  std::optional<Error> refusal_;
};

}  // namespace

std::shared_ptr<Rendezvous> open_rendezvous(Context& context,
                                            schema::OpenRendezvous::Reader request,
                                            const StoreOpener& open_store, TimePoint since) {
  const Services& services = context.services();
  Scheduler& scheduler = services.scheduler;
  Swaps swaps(scheduler, request);
  if (request.isGiven()) {
    return std::make_shared<AtHostsStore>(services, std::move(swaps), request.getGiven(), since,
                                          scheduler);
  }
  return std::make_shared<AtBuiltinStore>(services.network, scheduler, std::move(swaps),
                                          request.getBuiltin(), open_store);
}

}  // namespace plait
