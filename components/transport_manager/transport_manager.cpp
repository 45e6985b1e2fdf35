#include "components/transport_manager/transport_manager.hpp"

#include <fmt/format.h>

#include <deque>
#include <functional>
#include <map>

#include "bus/registry.hpp"
#include "components/transport_manager/budget.hpp"
#include "components/transport_manager/endpoint.hpp"
#include "components/transport_manager/rendezvous/rendezvous.hpp"
#include "components/transport_manager/store_server.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/host/actor_names.hpp"

namespace plait {
namespace {

constexpr std::size_t most_left_listeners = 64;

class TransportManager final : public Actor {
 public:
  explicit TransportManager(Context& context) : context_(context), drivers_(context.services()) {
    context.answer<schema::HostStore>([this](auto request, const Responder& responder) {
      const std::string address = host_store(
          request.getAddress(), {request.getLabel(), request.getSecret()}, request.getNameless());
      responder.reply<schema::HostStore::Reply>([&](auto reply) { reply.setAddress(address); });
    });
    context.answer<schema::CloseStore>([this](auto request, const Responder& responder) {
      std::erase_if(stores_, [&](const auto& store) {
        return store.second->address() == request.getAddress().cStr();
      });
      responder.done();
    });
    context.answer<schema::OpenRendezvous>([this](auto request, const Responder& responder) {
      const auto rendezvous = open_rendezvous(
          context_, request, std::bind_front(&TransportManager::host_store_of, this), started_);
      responder.reply<schema::OpenRendezvous::Reply>(
          [&](auto reply) { reply.setRendezvous(context_.services().handles.put(rendezvous)); });
    });
    context.answer<schema::DivideBudget>([](auto request, const Responder& responder) {
      const Budget budget = divide_budget(decode(request.getTopology()), request.getBufferBytes());
      responder.reply<schema::DivideBudget::Reply>([&](auto reply) {
        reply.setFrameBytes(budget.shape(Lane::collective).frame_bytes);
        reply.setScratchBytes(budget.scratch_bytes);
      });
    });
    context.answer<schema::OpenEndpoint>(
        [this](auto request, const Responder& responder) { open_endpoint(request, responder); });
    context.answer<schema::Join>([this](auto request, const Responder& responder) {
      endpoint(request.getGroup()).join(request, responder);
    });
    context.answer<schema::OpenLinks>([this](auto request, const Responder& responder) {
      Endpoint& from = endpoint(request.getGroup());
      for (const int peer : request.getPeers())
        from.open_link(static_cast<Lane>(request.getLane()), peer);
      responder.done();
    });
    context.answer<schema::ReportStall>([this](auto request, const Responder& responder) {
      Endpoint& stalled = endpoint(request.getGroup());
      stalled.stalls().report(stalled.group().rank(), decode(request.getSignature()));
      responder.done();
    });
    context.answer<schema::ReportTimeout>([this](auto request, const Responder& responder) {
      endpoint(request.getGroup())
          .roll_call()
          .begin(request.getNumber(), request.getComplaint(), request.getSuspicion());
      responder.done();
    });
    context.answer<schema::Regroup>([this](auto request, const Responder& responder) {
      endpoint(request.getGroup())
          .regroup(
              request,
              [this](const auto& address, const auto& credentials) {
                return host_store(address, credentials, false);
              },
              responder);
    });
    context.answer<schema::ReportRegrouped>([this](auto request, const Responder& responder) {
      endpoint(request.getGroup()).note_regrouped();
      responder.done();
    });
    context.answer<schema::ReportFailure>([this](auto request, const Responder& responder) {
      Endpoint& failed = endpoint(request.getGroup());
      failed.control().fail(failed.group().cause());
      responder.done();
    });
    context.answer<schema::CloseEndpoint>([this](auto request, const Responder& responder) {
      close_endpoint(request.getGroup(), responder);
    });
  }

 private:
  std::string host_store(const std::string& address, const Credentials& credentials,
                         bool nameless) {
    const std::uint64_t id = ++latest_store_;
    auto store = std::make_unique<StoreServer>(context_, address, credentials, nameless,
                                               [this, id] { stores_.erase(id); });
    return stores_.emplace(id, std::move(store)).first->second->address();
  }

  HostedStore host_store_of(const std::string& address, const MeetingPoint& point) {
    std::string opened = host_store(address, point.credentials, point.nameless);
    return {std::move(opened), context_.errand([this, id = latest_store_] { stores_.erase(id); })};
  }

  void open_endpoint(schema::OpenEndpoint::Reader request, const Responder& responder) {
    const Endpoint& opened =
        endpoints_.try_emplace(request.getGroup(), context_, drivers_, request).first->second;
    responder.reply<schema::OpenEndpoint::Reply>(
        [&](auto reply) { opened.describe(request, reply.initContact()); });
  }

  void close_endpoint(Handle group, const Responder& responder) {
    endpoint(group).leave(context_.errand([this, group, responder] {
      for (auto& listener : endpoint(group).leave_word())
        left_listeners_.push_back(std::move(listener));
      while (left_listeners_.size() > most_left_listeners) left_listeners_.pop_front();
      endpoints_.erase(group);
      responder.done();
    }));
  }

  Endpoint& endpoint(Handle group) {
    const auto found = endpoints_.find(group);
    if (found == endpoints_.end()) {
      throw Error(ErrorKind::internal, fmt::format("group {} has no endpoint", group));
    }
    return found->second;
  }

  Context& context_;
  TimePoint started_ = context_.now();
  LinkDrivers drivers_;
  std::map<Handle, Endpoint> endpoints_;
  std::map<std::uint64_t, std::unique_ptr<StoreServer>> stores_;
  std::uint64_t latest_store_ = 0;
  /// The listeners of groups that are gone, for ranks that were left out when those shrank.
  std::deque<std::shared_ptr<Acceptor>> left_listeners_;
};

}  // namespace

void add_transport_manager(Registry& registry) {
  registry.add(actors::transport_manager,
               [](Context& context) { return std::make_unique<TransportManager>(context); });
  for (const LinkType& link : builtin_links()) registry.add(link);
}

}  // namespace plait
