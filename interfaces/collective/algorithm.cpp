#include "interfaces/collective/algorithm.hpp"

#include <fmt/format.h>

#include "plait/error.hpp"

namespace plait {
namespace {

[[noreturn]] void refuse(const Algorithm& algorithm, Collective collective) {
  throw Error(ErrorKind::internal,
              fmt::format("the algorithm \"{}\" has no {}", algorithm.name(), name_of(collective)));
}

}  // namespace

bool Algorithm::serves(Collective collective) const { return collective != Collective::all_to_all; }

void Algorithm::reduce_scatter(Stage& /*stage*/) const {
  refuse(*this, Collective::reduce_scatter);
}
void Algorithm::all_gather(Stage& /*stage*/) const { refuse(*this, Collective::all_gather); }
void Algorithm::all_to_all(Stage& /*stage*/) const { refuse(*this, Collective::all_to_all); }

void Algorithm::all_reduce(Stage& stage) const {
  reduce_scatter(stage);
  all_gather(stage);
}

void Algorithm::reduce(Stage& stage) const {
  reduce_scatter(stage);
  gather(stage);
}

// The stage drops what the all-gather would send to the root, which has it all.
void Algorithm::broadcast(Stage& stage) const {
  scatter(stage);
  all_gather(stage);
}

void Algorithm::gather(Stage& stage) const {
  if (stage.me() == stage.root()) {
    for (int away = 1; away < stage.size(); ++away)
      stage.receive(stage.me() + away, stage.me() + away);
  } else {
    stage.send(stage.root(), stage.me());
  }
  stage.next_step();
}

void Algorithm::scatter(Stage& stage) const {
  if (stage.me() == stage.root()) {
    for (int away = 1; away < stage.size(); ++away)
      stage.send(stage.me() + away, stage.me() + away);
  } else {
    stage.receive(stage.root(), stage.me());
  }
  stage.next_step();
}

}  // namespace plait
