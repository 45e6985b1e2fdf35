#include "components/transport_manager/acceptor.hpp"

#include <utility>

#include "interfaces/host/current_error.hpp"
#include "platform/net/addresses.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;

constexpr int most_accepts_in_a_row = 32;
constexpr std::size_t most_strangers = 128;
/// How long a caller may take to introduce itself: when others are queueing, and at most.
constexpr Milliseconds least_patience = 250ms;
constexpr Milliseconds most_patience = 60s;

}  // namespace

std::shared_ptr<Acceptor> Acceptor::open(Context& context, Options options) {
  auto acceptor = std::make_shared<Acceptor>(context, std::move(options));
  acceptor->listener_->when_readable(context.errand(acceptor->pump_action()));
  return acceptor;
}

Acceptor::Acceptor(Context& context, Options options)
    : context_(context),
      options_(std::move(options)),
      listener_(context.services().network.listen(options_.address)) {}

Acceptor::~Acceptor() {
  for (const Stranger& stranger : strangers_) context_.cancel(stranger.limit);
}

void Acceptor::answer_all_with(std::string packet) {
  options_.on_caller = [packet = std::move(packet)](const auto& connection, const Packet& /*first*/,
                                                    auto& /*descriptors*/) {
    connection->send(packet);
  };
  options_.on_error = [](const Error& /*cause*/) {};
}

std::function<void()> Acceptor::pump_action() {
  return [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->pump();
  };
}

void Acceptor::pump() {
  // In both cases a caller stays in the backlog, so waiting for readiness would spin.
  try {
    for (int i = 0; i < most_accepts_in_a_row; ++i) {
      if (!make_room()) {
        context_.after(5ms, pump_action());
        return;
      }
      std::unique_ptr<Socket> socket = listener_->accept();
      if (!socket) break;
      if (is_tcp(options_.address))
        socket = authenticate_as_called(std::move(socket), options_.credentials);
      admit(std::move(socket));
    }
    listener_->when_readable(context_.errand(pump_action()));
  } catch (...) {
    context_.after(100ms, pump_action());
    if (strangers_.empty()) {
      options_.on_error(current_error());
    } else if (context_.now() - strangers_.front().since >= least_patience) {
      dismiss(strangers_.begin());
    }
  }
}

bool Acceptor::make_room() {
  if (strangers_.size() < most_strangers) return true;
  if (context_.now() - strangers_.front().since < least_patience) return false;
  dismiss(strangers_.begin());
  return true;
}

void Acceptor::admit(std::unique_ptr<Socket> socket) {
  const auto stranger = strangers_.insert(
      strangers_.end(),
      {std::make_shared<Connection>(context_, std::move(socket), options_.most_packet_bytes),
       context_.now()});
  stranger->limit = context_.after(most_patience, [this, stranger] { dismiss(stranger); });
  stranger->connection->listen(
      [this, stranger](const Packet& packet, std::vector<Descriptor>& descriptors) {
        const auto self = shared_from_this();  // The handler may drop it.
        options_.on_caller(dismiss(stranger), packet, descriptors);
      },
      [this, stranger](const Error& cause) {
        dismiss(stranger);
        if (cause.kind() == ErrorKind::system) options_.on_error(cause);
      });
}

std::shared_ptr<Connection> Acceptor::dismiss(Strangers::iterator stranger) {
  std::shared_ptr<Connection> connection = std::move(stranger->connection);
  connection->pause();
  context_.cancel(stranger->limit);
  strangers_.erase(stranger);
  return connection;
}

}  // namespace plait
