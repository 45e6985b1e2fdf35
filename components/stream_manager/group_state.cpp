#include "components/stream_manager/group_state.hpp"

#include <fmt/format.h>

#include "interfaces/collective/encoding.hpp"
#include "interfaces/host/current_error.hpp"

namespace plait::streams {
namespace {

template <class Report, class Fill>
void send_report(const GroupState& state, Fill fill) {
  state.report(Payload::make<Report>([&](auto message) {
    message.setGroup(state.group_handle);
    fill(message);
  }));
}

}  // namespace

void GroupState::fail(const Error& cause) const noexcept {
  try {
    if (group->fail(cause)) send_report<schema::ReportFailure>(*this, [](auto /*message*/) {});
  } catch (const std::bad_alloc&) {
    // The others hear of it when this rank leaves.
  }
}

void GroupState::report_stall(const Signature& signature) const {
  send_report<schema::ReportStall>(
      *this, [&](auto message) { encode(signature, message.initSignature()); });
}

void GroupState::report_timeout(std::uint32_t call_number, const std::string& complaint,
                                const std::string& suspicion) const {
  send_report<schema::ReportTimeout>(*this, [&](auto message) {
    message.setNumber(call_number);
    message.setComplaint(complaint);
    message.setSuspicion(suspicion);
  });
}

Error GroupState::failure() const {
  if (on_failure) on_failure();
  const Error cause = group->cause();
  std::vector<std::string> calls;
  for (const Signature& call : group->calls().recent(3)) calls.push_back(describe(call));
  if (calls.empty()) return copy_of(cause);
  return {cause.kind(),
          fmt::format("{} [last calls here: {}]", cause.what(), fmt::join(calls, ", "))};
}

}  // namespace plait::streams
