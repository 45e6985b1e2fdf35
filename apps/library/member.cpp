#include "apps/library/member.hpp"

#include <fmt/format.h>

#include "bus/bus.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/host/current_error.hpp"

namespace plait {
namespace {

template <class Report, class Fill>
void report(const Member& member, Fill fill) {
  member.bus->ask(actors::transport_manager, Payload::make<Report>([&](auto message) {
                    message.setGroup(member.group_handle);
                    fill(message);
                  }));
}

}  // namespace

void Member::fail(const Error& cause) noexcept {
  try {
    if (group->fail(cause)) report<schema::ReportFailure>(*this, [](auto /*message*/) {});
  } catch (const std::bad_alloc&) {
    // The others hear of it when this rank leaves.
  }
}

void Member::report_stall(const Signature& signature) const {
  report<schema::ReportStall>(*this,
                              [&](auto message) { encode(signature, message.initSignature()); });
}

void Member::report_timeout(std::uint32_t call_number, const std::string& complaint,
                            const std::string& suspicion) const {
  report<schema::ReportTimeout>(*this, [&](auto message) {
    message.setNumber(call_number);
    message.setComplaint(complaint);
    message.setSuspicion(suspicion);
  });
}

Error Member::failure() const {
  if (on_failure) on_failure();
  const Error cause = group->cause();
  std::vector<std::string> calls;
  for (const Signature& call : group->calls().recent(3)) calls.push_back(describe(call));
  if (calls.empty()) return copy_of(cause);
  return {cause.kind(),
          fmt::format("{} [last calls here: {}]", cause.what(), fmt::join(calls, ", "))};
}

}  // namespace plait
