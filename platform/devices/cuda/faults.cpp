#include "platform/devices/cuda/faults.hpp"

#include <atomic>
#include <bit>

#include "interfaces/graph/require.hpp"

namespace plait::cuda {

Faults::Faults(std::shared_ptr<Card> card) : card_(std::move(card)), detached_(&take_record()) {}

std::uint64_t Faults::enrol(std::weak_ptr<const Explain> explain) {
  constexpr std::uint64_t programs_between_sweeps = 256;
  const std::scoped_lock lock(mutex_);
  if (++latest_program_ % programs_between_sweeps == 0)
    std::erase_if(programs_, [](const auto& entry) { return entry.second.expired(); });
  programs_[latest_program_] = std::move(explain);
  return latest_program_;
}

FaultRecord& Faults::take_record() {
  constexpr std::size_t records_in_a_page = 256;
  const std::scoped_lock lock(mutex_);
  if (free_.empty()) {
    pages_.push_back(card_->allocate_pinned(records_in_a_page * sizeof(FaultRecord)));
    free_.reserve(pages_.size() * records_in_a_page);
    for (std::size_t i = 0; i < records_in_a_page; ++i)
      free_.push_back(static_cast<FaultRecord*>(pages_.back().get()) + i);
  }
  FaultRecord& record = *free_.back();
  free_.pop_back();
  return record = {};
}

void Faults::give_back(FaultRecord& record) {
  const std::scoped_lock lock(mutex_);
  free_.push_back(&record);
}

bool Faults::is_written(FaultRecord& record) {
  return std::atomic_ref(record.is_written).load(std::memory_order_acquire) != 0;
}

void Faults::clear(FaultRecord& record) {
  std::atomic_ref(record.is_written).store(0);
  std::atomic_ref(record.is_claimed).store(0);
}

void Faults::report(FaultRecord& record) {
  if (!is_written(record)) return;
  std::unique_lock lock(mutex_);
  if (!is_written(record)) return;
  const std::shared_ptr<const Explain> explain = programs_[record.program].lock();
  const std::int64_t site = record.site;
  const auto values = record.values;
  clear(record);
  lock.unlock();
  if (explain) (*explain)(site, values);
  ir::refuse("an index was outside its tensor, in a launch of a graph that is gone by now");
}

}  // namespace plait::cuda
