#include "interfaces/collective/preparing.hpp"

#include <fmt/format.h>

#include <utility>

namespace plait {

void encode(const CallKind& kind, schema::Prepare::Builder request) {
  request.setDevice(static_cast<std::uint8_t>(kind.device));
  auto into = request.initCall();
  into.setCollective(static_cast<std::uint8_t>(kind.collective));
  into.setType(static_cast<std::uint8_t>(kind.type));
  into.setOp(static_cast<std::uint8_t>(kind.op));
  into.setRoot(kind.root);
  into.setInPlace(kind.in_place);
  into.setBytes(kind.bytes);
}

ExecutableCache::Entry cache_entry(const CallKind& kind, schema::Prepare::Reply::Reader reply,
                                   std::shared_ptr<Executable> executable) {
  return {.kind = kind.key(),
          .least_bytes = reply.getLeastBytes(),
          .most_bytes = reply.getMostBytes(),
          .executable = std::move(executable),
          .algorithm = std::make_shared<const std::string>(reply.getAlgorithm()),
          .scratch_bytes = reply.getScratchBytes()};
}

Error fail_to_prepare(Collective collective, const Group& group, CallOrder& order,
                      const Error& cause) {
  const Error error(cause.kind(),
                    fmt::format("{} on group \"{}\": rank {} cannot prepare it: {}",
                                name_of(collective), group.name(), group.rank(), cause.what()));
  if (error.kind() != ErrorKind::invalid_argument) order.fail(error);
  return copy_of(error);
}

}  // namespace plait
