#include "interfaces/collective/analysis/outline.hpp"

#include <algorithm>

namespace plait {

SliceLengths::SliceLengths(std::uint64_t block_bytes, std::uint32_t parts)
    : block_bytes_(block_bytes), parts_(parts) {
  constexpr std::uint64_t line_bytes = 64;
  const std::uint64_t lines = (block_bytes + line_bytes - 1) / line_bytes;
  part_bytes_ = (lines + parts - 1) / parts * line_bytes;
}

std::uint64_t SliceLengths::of(std::uint32_t slice) const {
  const std::uint64_t start = std::min(slice % parts_ * part_bytes_, block_bytes_);
  return std::min(part_bytes_, block_bytes_ - start);
}

std::vector<StepOutline> outline(const Script& script, const SliceLengths& lengths) {
  std::vector<StepOutline> steps(script.empty() ? 0 : script.back().step + 1);
  for (const Action& action : script) {
    StepOutline& step = steps[action.step];
    step.level = action.level;
    if (action.verb == Verb::copy_in) continue;
    step.reduces = step.reduces || action.verb == Verb::accumulate;
    Traffic& traffic = action.is_incoming() ? step.received : step.sent;
    traffic.peers.push_back(action.peer);
    traffic.bytes += lengths.of(action.slice);
  }
  for (StepOutline& step : steps) {
    for (std::vector<int>* peers : {&step.sent.peers, &step.received.peers}) {
      std::ranges::sort(*peers);
      peers->erase(std::ranges::unique(*peers).begin(), peers->end());
    }
  }
  return steps;
}

}  // namespace plait
