#include "bus/payload.hpp"

#include <fmt/format.h>

#include "interfaces/schemas/bus.capnp.h"

namespace plait {
namespace {

std::string_view name_of(capnp::Schema type) {
  const std::string_view name = type.getProto().getDisplayName().cStr();
  return name.substr(name.find(':') + 1);
}

}  // namespace

Payload Payload::failure(const Error& error) {
  return make<schema::Failure>([&](schema::Failure::Builder failure) {
    failure.setKind(static_cast<std::uint8_t>(error.kind()));
    failure.setText(error.what());
  });
}

void Payload::check() const {
  if (!is<schema::Failure>()) return;
  const auto failure = root_.as<schema::Failure>();
  throw Error(static_cast<ErrorKind>(failure.getKind()), failure.getText());
}

std::uint64_t Payload::type_id() const { return type_.getProto().getId(); }
std::string_view Payload::type_name() const { return name_of(type_); }

void Payload::refuse(Type wanted) const {
  check();
  throw Error(ErrorKind::internal,
              fmt::format("expected the message {}, but got {}", name_of(wanted), type_name()));
}

}  // namespace plait
