#include "components/dispatcher/plan_walk.hpp"

#include <fmt/format.h>

#include <bit>

#include "components/dispatcher/mismatch.hpp"
#include "components/dispatcher/shared_slots.hpp"
#include "components/dispatcher/vote.hpp"
#include "plait/error.hpp"

namespace plait {

PlanWalk::PlanWalk(const Plan& plan, Binding binding)
    : program_(plan),
      element_shift_(std::countr_zero(size_of(binding.type))),
      divisor_(binding.op == Op::avg ? binding.group->size() : 1),
      parts_(plan.parts),
      segment_bytes_(plan.segment_bytes),
      ready_(plan.tasks.size()),
      sources_(program_.widest_step),
      destinations_(program_.widest_step),
      peers_(peers_of(plan)),
      coded_peers_(plan.coded_peers),
      binding_(std::move(binding)) {
  links_.reserve(peers_.size());
  if (binding_.codec)
    coder_ = std::make_unique<Coder>(binding_.codec, binding_.type, segment_bytes_);
  for (Program::Place& slot : std::span(program_.places).subspan(program_.slice_count)) {
    slot.address =
        reinterpret_cast<std::uintptr_t>(binding_.scratch.get()) + (slot.block * segment_bytes_);
  }
}

bool PlanWalk::find_links() {
  while (links_.size() < peers_.size()) {
    const int peer = peers_[links_.size()];
    Link* link = binding_.group->link(Lane::collective, peer);
    if (link == nullptr) return false;
    if (binding_.slots != nullptr) link = binding_.slots->link_to(peer);
    if (binding_.wrap_link) link = binding_.wrap_link(*link, peer);
    const bool is_coded = coder_ && std::ranges::count(coded_peers_, peer) > 0;
    links_.push_back(is_coded ? &coder_->wrap(*link) : link);
  }
  for (Port& port : program_.ports) {
    if (port.place == nullptr)
      port.link = links_[std::ranges::lower_bound(peers_, port.peer) - peers_.begin()];
  }
  return true;
}

void PlanWalk::decline_votes() {
  if (binding_.slots == nullptr && declined_call_ != signature_.number &&
      decline_vote(*binding_.group, peers_, signature_.number))
    declined_call_ = signature_.number;
}

void PlanWalk::refuse(const Port& port, const Signature& signature, const Frame& frame) const {
  const Group& group = *binding_.group;
  if (frame.signature == signature && coder_) {
    throw Error(ErrorKind::internal,
                fmt::format("on group \"{}\", the codec decodes {} bytes, which is not what rank "
                            "{} encoded for {}",
                            group.name(), frame.bytes, port.peer, describe(signature)));
  }
  if (frame.signature == signature) {
    throw Error(ErrorKind::internal,
                fmt::format("on group \"{}\", ranks {} and {} have different plans for {}",
                            group.name(), group.rank(), port.peer, describe(signature)));
  }
  throw mismatch_of(group, signature, port.peer, frame.signature);
}

void PlanWalk::request_wake(Obstacles& obstacles) {
  if (!has_links() && !find_links()) {
    for (const int peer : peers_) obstacles.await_opening(*binding_.group, Lane::collective, peer);
    return;
  }
  if (revoked_by_ >= 0) {
    obstacles.gone = revoked_by_;
    return;
  }
  for (const Step* step : std::span(ready_).first(ready_count_)) {
    if (is_skipped(*step)) continue;
    Frame frame;
    for (const Port& port : step->sources) {
      if (port.link != nullptr)
        obstacles.await(*port.link, port.peer, [&] { return port.link->peek(frame); });
    }
    for (const Port* port : step->lenders) {
      obstacles.await(*port->link, port->peer, [&] { return port->link->returned(port->ticket); });
    }
    for (const Port& port : step->destinations) {
      if (port.link == nullptr) continue;
      obstacles.await(*port.link, port.peer,
                      [&] { return port.link->reserve(bytes_of(*step)) != nullptr; });
    }
  }
  for (std::size_t i = 0; i < links_.size() && !flushed_; ++i) {
    obstacles.await(*links_[i], peers_[i], [&] { return links_[i]->flush(); });
  }
  decline_votes();
}

}  // namespace plait
