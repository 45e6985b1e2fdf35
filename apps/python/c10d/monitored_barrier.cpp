// Each rank reports to rank 0, which answers once all have. It goes by messages, so that it names
// a rank that is stuck in a collective. The errors have the words that torch documents.

#include <ATen/ops/empty.h>

#include <algorithm>

#include "apps/python/c10d/backend.hpp"

namespace plait::pytorch {
namespace {

using std::chrono::milliseconds;

[[noreturn]] void fail(const std::string& message) {
  throw c10::DistBackendError(message, nullptr);
}

}  // namespace

void Backend::monitoredBarrier(const c10d::BarrierOptions& options, bool wait_all_ranks) {
  const milliseconds timeout =
      options.timeout == c10d::kUnsetTimeout ? timeout_.load() : options.timeout;
  const Tensors nothing{at::empty({0})};
  if (rank_ != 0) {
    const milliseconds patience = std::max(timeout, timeout_.load());
    try {
      start_send(nothing, 0, roll_call_tag, patience)->wait();
      start_receive(nothing, 0, roll_call_tag, patience)->wait();
    } catch (const c10::DistBackendError& error) {
      fail(c10::str("Rank ", rank_, " successfully reached monitoredBarrier, but received errors ",
                    "while waiting for send/recv from rank 0, whose own error names the rank at ",
                    "fault: ", error.what()));
    }
    return;
  }

  if (timeout.count() <= 0) fail("Rank 0 timed out in monitoredBarrier after 0 ms");
  const auto start = std::chrono::steady_clock::now();
  std::vector<Result> reports(size_);
  for (int rank = 1; rank < size_; ++rank)
    reports[rank] = start_receive(nothing, rank, roll_call_tag, forever);
  std::vector<int> missing;
  std::string cause;
  for (int rank = 1; rank < size_ && (wait_all_ranks || missing.empty()); ++rank) {
    const auto spent = std::chrono::floor<milliseconds>(std::chrono::steady_clock::now() - start);
    try {
      reports[rank]->wait(std::max(timeout - spent, milliseconds(1)));
    } catch (const c10::DistBackendError& error) {
      missing.push_back(rank);
      if (reports[rank]->isCompleted()) cause = c10::str(": ", error.what());
    }
  }
  if (!missing.empty()) {
    abort();
    fail(c10::str(wait_all_ranks ? "Ranks " : "Rank ", c10::Join(", ", missing),
                  " failed to pass monitoredBarrier in ", timeout.count(), " ms", cause));
  }
  for (int rank = 1; rank < size_; ++rank)
    start_send(nothing, rank, roll_call_tag, timeout)->wait();
}

}  // namespace plait::pytorch
