#include "apps/library/member.hpp"

#include "apps/library/runtime_core.hpp"
#include "interfaces/actor_names.hpp"
#include "interfaces/encoding.hpp"

namespace plait {

void Member::fail(const Error& cause) noexcept {
  try {
    if (!group->fail(cause)) return;
    core->tell<schema::ReportFailure>(actors::transport_manager,
                                      [&](auto report) { report.setGroup(group_handle); });
  } catch (const std::bad_alloc&) {
    // The others hear of it when this rank leaves.
  }
}

void Member::report_stall(const Signature& signature) const {
  core->tell<schema::ReportStall>(actors::transport_manager, [&](auto report) {
    report.setGroup(group_handle);
    encode(signature, report.initSignature());
  });
}

}  // namespace plait
