#include "components/transport_manager/switchboard.hpp"

#include "components/transport_manager/links/drivers.hpp"
#include "platform/random.hpp"

namespace plait {
namespace {

constexpr std::size_t most_packet_bytes = std::size_t{64} << 10U;

}  // namespace

Switchboard::Switchboard(Context& context) : context_(context) {
  Device& device = context.services().device;
  drivers_[LinkKind::same_process] = same_process_driver(device);
  drivers_[LinkKind::shared_memory] = shared_memory_driver(device);
}

Contact Switchboard::plug_in(Extension extension) {
  if (!acceptor_) {
    acceptor_ = Acceptor::open(
        context_, "unix:plait-" + random_hex(12),
        [this](std::unique_ptr<Socket> socket) { admit(std::move(socket)); },
        [this](const Error& error) { report(error); });
  }
  Contact contact{.local_address = acceptor_->address(), .key = random_hex(16)};
  extensions_.emplace(contact.key, std::move(extension));
  return contact;
}

std::shared_ptr<Connection> Switchboard::dial(const Contact& contact) {
  return std::make_shared<Connection>(
      context_, context_.services().network.connect(contact.local_address), most_packet_bytes);
}

LinkKind Switchboard::kind_for(const Contact& contact) const {
  return contact.local_address == acceptor_->address() ? LinkKind::same_process
                                                       : LinkKind::shared_memory;
}

LinkDriver& Switchboard::driver(LinkKind kind) { return *drivers_.at(kind); }

void Switchboard::admit(std::unique_ptr<Socket> socket) {
  const auto connection =
      std::make_shared<Connection>(context_, std::move(socket), most_packet_bytes);
  const Connection* key = connection.get();
  strangers_.emplace(key, connection);
  connection->listen(
      [this, key](const Packet& packet, std::vector<Descriptor>& descriptors) {
        const auto handshake = packet.as<schema::Handshake>();
        if (handshake.isHello()) route(key, handshake.getHello(), descriptors);
        strangers_.erase(key);
      },
      [this, key](const Error& cause) {
        strangers_.erase(key);
        if (cause.kind() == ErrorKind::system) report(cause);
      });
}

void Switchboard::route(const Connection* connection, schema::Handshake::Hello::Reader hello,
                        std::vector<Descriptor>& descriptors) {
  const auto extension = extensions_.find(text_of(hello.getKey()));
  if (extension == extensions_.end() || hello.getLane() >= lane_count) return;
  Caller caller{.connection = strangers_.at(connection),
                .rank = hello.getRank(),
                .control = hello.getControl(),
                .lane = static_cast<Lane>(hello.getLane()),
                .kind = static_cast<LinkKind>(hello.getKind()),
                .offer = std::string(text_of(hello.getOffer())),
                .descriptors = std::move(descriptors)};
  caller.connection->pause();
  extension->second.on_caller(std::move(caller));
}

void Switchboard::report(const Error& error) {
  for (const auto& [key, extension] : extensions_) extension.on_error(error);
}

}  // namespace plait
