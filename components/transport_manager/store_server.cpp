#include "components/transport_manager/store_server.hpp"

#include <fmt/format.h>

#include <utility>

#include "interfaces/collective/encoding.hpp"
#include "interfaces/collective/limits.hpp"

namespace plait {

using schema::StorePacket;

namespace {

constexpr Milliseconds settling_time{500};
constexpr const char* if_two_jobs = "if two jobs are starting, give each job its own PLAIT_JOB";

void welcome_to_store(Connection& connection) {
  connection.send<StorePacket>([](auto reply) { reply.setWelcome(); });
}

}  // namespace

StoreServer::StoreServer(Context& context, const std::string& address,
                         const Credentials& credentials, bool nameless,
                         std::function<void()> on_idle)
    : context_(context),
      nameless_(nameless),
      on_idle_(std::move(on_idle)),
      acceptor_(Acceptor::open(
          context, {.address = address,
                    .credentials = credentials,
                    .most_packet_bytes = most_store_value_bytes,
                    .on_caller =
                        [this](const auto& connection, const Packet& first, auto& /*descriptors*/) {
                          admit(connection, first.as<StorePacket>());
                        },
                    .on_error = [this](const Error& error) { fail(error); }})),
      address_(acceptor_->address()) {}

void StoreServer::serve(Client& client, StorePacket::Reader packet) {
  switch (packet.which()) {
    case StorePacket::SET: {
      const std::string key = packet.getSet().getKey();
      values_[key] = text_of(packet.getSet().getValue());
      for (auto& [connection, other] : clients_) {
        if (other.awaited_key == key) answer_if_set(other);
      }
      break;
    }
    case StorePacket::GET:
      client.awaited_key = packet.getGet();
      answer_if_set(client);
      break;
    case StorePacket::GIVE_UP:
      if (std::exchange(client.awaited_key, std::nullopt)) {
        client.connection->send<StorePacket>([](auto reply) { reply.setAbsent(); });
      }
      break;
    case StorePacket::FAILURE:
      fail(decode(packet.getFailure()));
      break;
    case StorePacket::GOODBYE:
      client.said_goodbye = true;
      break;
    default:
      throw Error(ErrorKind::internal, "not a request");
  }
}

void StoreServer::admit(const std::shared_ptr<Connection>& connection, StorePacket::Reader first) {
  if (!first.isHello()) return;
  const int rank = first.getHello().getRank();
  const int size = first.getHello().getSize();
  if (rank < 0 || rank >= size) return;
  Client& client = clients_.emplace(connection.get(), Client{connection, rank}).first->second;
  connection->listen(
      [this, &client](const Packet& packet, auto& /*descriptors*/) {
        serve(client, packet.as<StorePacket>());
      },
      [this, key = connection.get()](const Error& /*cause*/) { drop(key); });
  if (failure_) tell_failure(client);
  if (size_ == 0) size_ = size;
  if (size != size_) {
    fail({ErrorKind::mismatch, fmt::format("rank {} expects {} ranks, but rank {} expects {}; {}",
                                           rank, size, *ranks_.begin(), size_, if_two_jobs)});
  } else if (!ranks_.insert(rank).second) {
    fail({ErrorKind::mismatch,
          fmt::format("two processes or threads claim to be rank {}; {}", rank, if_two_jobs)});
  }
  const bool all_came = std::cmp_equal(ranks_.size(), size_);
  if (all_came && !nameless_) acceptor_.reset();
  if (failure_) return;
  if (!all_came || !nameless_) {
    welcome_to_store(*connection);
    return;
  }
  // Had that rank gone meanwhile, there would be a failure.
  settling_ = context_.after(settling_time, [this, &last = *connection] {
    if (failure_) return;
    acceptor_.reset();
    welcome_to_store(last);
  });
}

void StoreServer::answer_if_set(Client& client) {
  const auto value = client.awaited_key ? values_.find(*client.awaited_key) : values_.end();
  if (value == values_.end()) return;
  client.awaited_key.reset();
  client.connection->send<StorePacket>([&](auto reply) { reply.setValue(data_of(value->second)); });
}

void StoreServer::drop(const Connection* connection) {
  const Client client = std::move(clients_.extract(connection).mapped());
  if (!client.said_goodbye || acceptor_) {
    fail({ErrorKind::peer_lost, fmt::format("rank {} was lost during start-up", client.rank)});
  }
  if (!acceptor_ && clients_.empty()) std::exchange(on_idle_, nullptr)();
}

void StoreServer::fail(const Error& cause) {
  if (failure_) return;
  failure_ = cause;
  // Rank 0 last: it may be this process, and exit as soon as it hears.
  for (const bool first : {true, false}) {
    for (auto& [connection, client] : clients_) {
      if (first ? client.rank > 0 : client.rank == 0) tell_failure(client);
    }
  }
}

void StoreServer::tell_failure(Client& client) {
  if (!failure_) return;
  client.connection->send<StorePacket>(
      [&](auto packet) { encode(*failure_, packet.initFailure()); });
}

}  // namespace plait
