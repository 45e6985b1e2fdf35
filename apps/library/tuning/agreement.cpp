#include "apps/library/tuning/agreement.hpp"

#include <fmt/format.h>

#include <array>

#include "interfaces/host/current_error.hpp"
#include "platform/formats/gradient_profile.hpp"

namespace plait {
namespace {

/// The other ranks' `values` may have any size.
void broadcast_all(Communicator& communicator, auto& values, int root) {
  std::array<std::uint64_t, 1> size{values.size()};
  communicator.broadcast(size, root);
  values.resize(size[0]);
  communicator.broadcast(values, root);
}

/// Runs `action`. If that throws on any rank, all throw the error of the lowest.
void share_failure(Communicator& communicator, const std::function<void()>& action) {
  std::array culprit{communicator.size()};
  std::string failure;  // The kind, and then the message.
  try {
    action();
  } catch (...) {
    const Error error = current_error();
    culprit[0] = communicator.rank();
    failure =
        fmt::format("{}rank {}: {}", static_cast<char>(error.kind()), culprit[0], error.what());
  }
  communicator.all_reduce(culprit, culprit, Op::min);
  if (culprit[0] == communicator.size()) return;
  broadcast_all(communicator, failure, culprit[0]);
  throw Error(static_cast<ErrorKind>(failure.at(0)), failure.substr(1));
}

}  // namespace

void check_same_model(Communicator& communicator, std::span<const Gradient> gradients) {
  const std::string own = fmt::format("{} gradients ({})", gradients.size(), model_hash(gradients));
  std::string first = own;
  broadcast_all(communicator, first, 0);
  share_failure(communicator, [&] {
    if (own == first) return;
    throw Error(ErrorKind::mismatch,
                fmt::format("it has {}, and rank 0 has {}; tuning needs the same types and sizes "
                            "in the same order",
                            own, first));
  });
}

std::vector<Split> decided_by_rank_0(Communicator& communicator,
                                     const std::function<std::vector<Split>()>& decide) {
  constexpr int end_of_split = -1;
  std::vector<int> message;
  share_failure(communicator, [&] {
    if (communicator.rank() != 0) return;
    for (const Split& split : decide()) {
      message.insert(message.end(), split.begin(), split.end());
      message.push_back(end_of_split);
    }
  });
  broadcast_all(communicator, message, 0);
  std::vector<Split> splits(1);
  for (const int index : message) {
    if (index == end_of_split) {
      splits.emplace_back();
    } else {
      splits.back().push_back(index);
    }
  }
  splits.pop_back();
  return splits;
}

std::vector<Gradient> slowest_gradients(Communicator& communicator,
                                        std::span<const Gradient> gradients) {
  share_failure(communicator, [&] { check_gradients(gradients); });
  std::vector<std::int64_t> ready_ns{0};
  for (const Gradient& gradient : gradients.subspan(1)) {
    ready_ns.push_back(ready_ns.back() + gradient.time.count());
  }
  communicator.all_reduce(ready_ns, ready_ns, Op::max);
  std::vector<Gradient> slowest(gradients.begin(), gradients.end());
  for (std::size_t index = 1; index < slowest.size(); ++index) {
    slowest[index].time = std::chrono::nanoseconds(ready_ns[index] - ready_ns[index - 1]);
  }
  return slowest;
}

}  // namespace plait
