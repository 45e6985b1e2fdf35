#include "components/dispatcher/graph/task_runner.hpp"

#include <cstring>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/layout.hpp"

namespace plait {

TaskRunner::TaskRunner(const ir::Graph& graph, const BlockOrder& order, const MemoryMap& memory,
                       std::vector<std::shared_ptr<const GraphTask>> tasks,
                       std::function<void(std::uint32_t)> on_end)
    : on_end_(std::move(on_end)), ready_(tasks.size()) {
  // A bucket starts where its first member does, and has one row.
  const auto add = [&](Operand& operand, ir::TensorId tensor, bool is_first) {
    const ir::Form form = graph.form_of(tensor);
    const std::int64_t count = ir::volume_of(form.shape);
    if (!is_first) {
      operand.rows.factor += count;
      return;
    }
    const ir::Alias layout = layout_of(graph, tensor);
    operand.place = memory.places[layout.root];
    operand.place.offset += layout.offset * static_cast<std::int64_t>(size_of(form.type));
    operand.rows = form.valid.empty() || count == 0
                       ? Instruction::Loop{.factor = count}
                       : Instruction::Loop{form.shape[0], form.valid[0], count / form.shape[0]};
  };
  for (std::uint32_t block = 0; block < order.blocks.size(); ++block) {
    if (!order.is_task(block)) continue;
    if (entries_.size() == tasks.size()) ir::refuse("a collective of the graph has no task");
    Entry& entry = entries_.emplace_back(Entry{std::move(tasks[entries_.size()]), block});
    entry.run = entry.task->make_run();
    for (bool is_first = true; const ir::Operation& member : order.blocks[block]) {
      for (const ir::TensorId input : member.inputs) add(entry.input, input, is_first);
      add(entry.output, member.output(), std::exchange(is_first, false));
    }
  }
  running_.reserve(entries_.size());
}

Buffer TaskRunner::Operand::at(std::span<const std::uintptr_t> bases, std::int64_t batch) const {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return {reinterpret_cast<void*>(bases[place.base] + place.offset),
          static_cast<std::size_t>(rows.count(batch)), place.type};
}

void TaskRunner::check_reach(std::span<const std::int64_t> port_bytes, std::int64_t batch) const {
  for (const Entry& entry : entries_) {
    for (const auto& [place, rows] : {entry.input, entry.output}) {
      const auto bytes = rows.count(batch) * static_cast<std::int64_t>(size_of(place.type));
      if (bytes > 0) MemoryMap::check_reach(place.base, place.offset + bytes, port_bytes, batch);
    }
  }
}

void TaskRunner::submit(std::span<const std::uintptr_t> bases, std::int64_t batch) {
  for (const Entry& entry : entries_) entry.task->check_usable();
  try {
    for (Entry& entry : entries_) {
      const Buffer input = entry.input.at(bases, batch);
      const Buffer output = entry.output.at(bases, batch);
      const bool in_place = input.count != 0 && input.data == output.data;
      entry.copied_bytes = 0;
      entry.run->submit(input.count, output.count, in_place, DeviceId::cpu, false);
    }
  } catch (...) {
    for (const Entry& entry : entries_) entry.run->abandon(current_error());
    throw;
  }
}

void TaskRunner::admit() {
  while (const std::optional<std::uint32_t> block = ready_.pop())
    running_.push_back(&*std::ranges::lower_bound(entries_, *block, {}, &Entry::block));
}

bool TaskRunner::step(std::span<const std::uintptr_t> bases, std::int64_t batch) {
  bool advanced = false;
  std::erase_if(running_, [&](Entry* entry) {
    const Progress progress = step(*entry, bases, batch);
    advanced = advanced || progress != Progress::blocked;
    if (progress != Progress::done) return false;
    entry->has_started = false;
    on_end_(entry->block);
    return true;
  });
  return advanced;
}

Progress TaskRunner::step(Entry& entry, std::span<const std::uintptr_t> bases, std::int64_t batch) {
  try {
    if (!error_) {
      if (entry.has_started) return entry.run->step();
      const Buffer input = entry.input.at(bases, batch);
      const Buffer output = entry.output.at(bases, batch);
      if (entry.task->keeps_own_input() && input.data != output.data &&
          entry.copied_bytes < bytes_of(input)) {
        constexpr std::size_t most_bytes = std::size_t{1} << 20U;  // It keeps a step short.
        const std::size_t bytes = std::min(bytes_of(input) - entry.copied_bytes, most_bytes);
        std::memcpy(static_cast<std::byte*>(output.data) + entry.copied_bytes,
                    static_cast<const std::byte*>(input.data) + entry.copied_bytes, bytes);
        entry.copied_bytes += bytes;
        return Progress::advanced;
      }
      entry.has_started = true;
      entry.run->start(input, output);
      // Never blocked: a driver on its way to sleep has not asked this task to wake it.
      return entry.run->step() == Progress::done ? Progress::done : Progress::advanced;
    }
  } catch (...) {
    fail(current_error());
  }
  entry.run->abandon(*error_);
  return Progress::done;
}

TimePoint TaskRunner::prepare_to_sleep(TimePoint now) {
  TimePoint deadline = never;
  try {
    for (const Entry* entry : running_)
      deadline = std::min(deadline, entry->run->prepare_to_sleep(now));
  } catch (...) {
    fail(current_error());
  }
  return deadline;
}

void TaskRunner::fail(const Error& cause) {
  if (!error_) error_ = share(cause);
}

}  // namespace plait
