#include "components/transport_manager/transport_manager.hpp"

#include <fmt/format.h>

#include <map>

#include "components/transport_manager/endpoint.hpp"
#include "components/transport_manager/store_server.hpp"
#include "interfaces/encoding.hpp"

namespace plait {
namespace {

/// How long a rank that leaves waits for neighbours that do not hang up.
constexpr Milliseconds farewell_time{500};

class TransportManager final : public Actor {
 public:
  explicit TransportManager(Context& context) : context_(context), switchboard_(context) {
    context.answer<schema::HostStore>([this](auto request, const Responder& responder) {
      host_store(request.getAddress(), responder);
    });
    context.answer<schema::CloseStore>([this](auto request, const Responder& responder) {
      std::erase_if(stores_, [&](const auto& store) {
        return store.second->address() == request.getAddress().cStr();
      });
      responder.done();
    });
    context.answer<schema::OpenEndpoint>([this](auto request, const Responder& responder) {
      open_endpoint(request.getGroup(), responder);
    });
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
      stalled.control().report_stall(stalled.group().rank(), decode(request.getSignature()));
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
  void host_store(const std::string& address, const Responder& responder) {
    const std::uint64_t id = ++latest_store_;
    auto store =
        std::make_unique<StoreServer>(context_, address, [this, id] { stores_.erase(id); });
    responder.reply<schema::HostStore::Reply>(
        [&](auto reply) { reply.setAddress(store->address()); });
    stores_.emplace(id, std::move(store));
  }

  void open_endpoint(Handle group, const Responder& responder) {
    const Contact& contact =
        endpoints_.try_emplace(group, context_, switchboard_, group).first->second.contact();
    responder.reply<schema::OpenEndpoint::Reply>([&](auto reply) {
      reply.getContact().setLocalAddress(contact.local_address);
      reply.getContact().setKey(data_of(contact.key));
    });
  }

  void close_endpoint(Handle group, const Responder& responder) {
    Endpoint& leaving = endpoint(group);
    const auto close = [this, group, responder] {
      endpoints_.erase(group);
      responder.done();
    };
    const Context::Timer limit = context_.after(farewell_time, close);
    leaving.leave(context_.errand([this, limit, close] {
      context_.cancel(limit);
      close();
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
  Switchboard switchboard_;
  std::map<Handle, Endpoint> endpoints_;
  std::map<std::uint64_t, std::unique_ptr<StoreServer>> stores_;
  std::uint64_t latest_store_ = 0;
};

}  // namespace

std::unique_ptr<Actor> make_transport_manager(Context& context) {
  return std::make_unique<TransportManager>(context);
}

}  // namespace plait
