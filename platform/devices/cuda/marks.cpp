#include "platform/devices/cuda/marks.hpp"

#include <algorithm>
#include <utility>

#include "interfaces/graph/require.hpp"

namespace plait::cuda {

Mark Marks::mark(CudaStream stream) {
  auto* const handle = static_cast<StreamHandle>(stream.handle);
  const Card::Scope scope(card_);
  int capture = 0;
  const Result result = scope->capture_status.attempt(handle, &capture);
  ir::require(capture == 0 && result != implicit_capture,
              "its CUDA stream is being captured into a graph, but ranks need the host to "
              "communicate; make the call outside the capture");
  if (result != 0) throw_driver_error(scope->capture_status.symbol, result);
  // Even an event would have to wait for this process's turn on the card.
  if (scope->query_stream.attempt(handle) == 0) return 0;

  const std::scoped_lock lock(mutex_);
  // Nobody asks for the mark of a call that has failed.
  if (free_events_.empty() && !pending_.empty()) query(pending_.begin());
  if (free_events_.empty()) free_events_.push_back(card_.make_event());
  scope->record_event(free_events_.back().get(), handle);
  pending_.push_back({++latest_, free_events_.back()});
  free_events_.pop_back();
  free_events_.reserve(free_events_.size() + pending_.size());
  return latest_;
}

bool Marks::has_reached(Mark mark) {
  const std::scoped_lock lock(mutex_);
  const auto entry = find(mark);
  const Result result = entry == pending_.end() ? 0 : query(entry);
  if (result != 0 && result != not_ready) throw_driver_error(driver().query_event.symbol, result);
  return result == 0;
}

void Marks::request_wake(Mark mark) {
  std::unique_lock lock(mutex_);
  const auto entry = find(mark);
  if (entry == pending_.end()) {
    scheduler_.ring();
  } else if (!std::exchange(entry->is_awaited, true)) {
    lock.unlock();
    poller_.add(*this);
  }
}

Marks::Entry Marks::find(Mark mark) {
  const auto entry = std::ranges::lower_bound(pending_, mark, {}, &Pending::mark);
  return entry != pending_.end() && entry->mark == mark ? entry : pending_.end();
}

Result Marks::query(Entry entry) {
  const Result result = Card::Scope(card_)->query_event.attempt(entry->event.get());
  if (result == not_ready) return result;
  if (std::exchange(entry->is_awaited, false)) scheduler_.ring();
  if (result == 0) {
    free_events_.push_back(std::move(entry->event));
    pending_.erase(entry);
  }
  return result;
}

Progress Marks::look() noexcept {
  const std::scoped_lock lock(mutex_);
  bool is_awaited = false;
  for (auto index = std::ssize(pending_); index-- > 0;) {
    if (pending_[index].is_awaited && query(pending_.begin() + index) == not_ready)
      is_awaited = true;
  }
  return is_awaited ? Progress::blocked : Progress::done;
}

}  // namespace plait::cuda
