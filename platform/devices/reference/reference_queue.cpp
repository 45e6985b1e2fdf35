#include "platform/devices/reference/reference_queue.hpp"

#include <fmt/format.h>

#include <cstring>

#include "plait/error.hpp"
#include "platform/devices/plain_move.hpp"
#include "platform/devices/reference/reference_program.hpp"

namespace plait {

Ticket ReferenceQueue::move(DataType type, Op op, const Move& move) {
  Operands& operands = keep(move);
  operands.type = type;
  operands.op = op;
  const Ticket ticket = work_->add([this, &operands] { run_move(operands); });
  ++next_;
  return ticket;
}

Ticket ReferenceQueue::copy(void* to, const void* from, std::size_t bytes) {
  const auto* source = static_cast<const std::byte*>(from);
  auto* destination = static_cast<std::byte*>(to);
  const Operands& operands = keep({&source, &destination, 1, 1, bytes});
  const Ticket ticket = work_->add([this, &operands] { run_copy(operands); });
  ++next_;
  return ticket;
}

Ticket ReferenceQueue::launch(const KernelLaunch& launch) {
  const KernelLaunch& kept = keep({}).launch = launch;
  const Ticket ticket = work_->add(
      [this, &kept] { static_cast<const ReferenceProgram&>(*kept.program).run(kept, *memory_); });
  ++next_;
  return ticket;
}

ReferenceQueue::Operands& ReferenceQueue::keep(const Move& move) {
  Operands& operands = operands_[next_ % operands_.size()];
  operands.bytes = move.bytes;
  operands.divisor = move.divisor;
  operands.sources.assign(move.sources, move.sources + move.source_count);
  operands.destinations.assign(move.destinations, move.destinations + move.destination_count);
  return operands;
}

void ReferenceQueue::run_move(Operands& operands) {
  in_use_.clear();
  for (const std::byte*& source : operands.sources) {
    const auto& bytes = in_use_.emplace_back(memory_->resolve(source, operands.bytes));
    if (const auto first = bytes.first_unwritten()) {
      throw Error(ErrorKind::invalid_argument,
                  fmt::format("on the device \"reference\", a move reads byte {} of an "
                              "allocation, which nothing has written",
                              bytes.data + *first - bytes.owner.get()));
    }
    source = bytes.data;
  }
  for (std::byte*& destination : operands.destinations)
    destination = in_use_.emplace_back(memory_->resolve(destination, operands.bytes)).data;
  plain_move(operands.type, operands.op,
             {.sources = operands.sources.data(),
              .destinations = operands.destinations.data(),
              .source_count = static_cast<std::uint32_t>(operands.sources.size()),
              .destination_count = static_cast<std::uint32_t>(operands.destinations.size()),
              .bytes = operands.bytes,
              .divisor = operands.divisor});
  for (std::size_t i = operands.sources.size(); i < in_use_.size(); ++i) in_use_[i].mark_written();
  in_use_.clear();
}

void ReferenceQueue::run_copy(const Operands& operands) const {
  const std::size_t bytes = operands.bytes;
  if (bytes == 0) return;
  const ReferenceMemory::Bytes from = memory_->resolve(operands.sources[0], bytes);
  const ReferenceMemory::Bytes to = memory_->resolve(operands.destinations[0], bytes);
  std::memmove(to.data, from.data, bytes);
  if (from.written == nullptr) {
    to.mark_written();
  } else if (to.written != nullptr) {
    std::memmove(to.written, from.written, bytes);
  } else {
    for (std::size_t i = from.first_unwritten().value_or(bytes); i < bytes; ++i) {
      if (from.written[i] == 0) to.data[i] = std::byte{0xFF};
    }
  }
}

}  // namespace plait
