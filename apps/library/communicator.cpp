// A communicator's handle, and what it can be asked besides calls.

#include "plait/communicator.hpp"

#include <fmt/format.h>

#include "apps/library/call_record.hpp"
#include "apps/library/communicator_state.hpp"

namespace plait {

using detail::Access;
using detail::CommunicatorState;

Communicator Access::communicator(std::unique_ptr<CommunicatorState> state) {
  return Communicator(std::move(state));
}

Communicator::Communicator(std::unique_ptr<CommunicatorState> state) : state_(std::move(state)) {}
Communicator::Communicator(Communicator&& other) noexcept = default;

Communicator& Communicator::operator=(Communicator&& other) noexcept {
  Communicator replaced(std::move(other));
  std::swap(state_, replaced.state_);
  return *this;
}

Communicator::~Communicator() {
  if (state_ && !state_->birthplace.is_here()) leave_to_parent(std::move(state_));
}

std::string Communicator::recent_calls_json() const {
  return to_json(Access::state(*this).group());
}

int Communicator::rank() const { return Access::state(*this).rank(); }
int Communicator::size() const { return Access::state(*this).size(); }
std::string Communicator::last_algorithm() const { return Access::state(*this).last_algorithm(); }

void Communicator::abort() {
  CommunicatorState& state = Access::state(*this);
  ++state.aborts;
  state.order()->fail({ErrorKind::aborted, fmt::format("rank {} aborted group \"{}\"", state.rank(),
                                                       state.settings().name)});
}

}  // namespace plait
