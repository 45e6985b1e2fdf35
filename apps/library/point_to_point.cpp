#include <algorithm>
#include <array>
#include <memory_resource>

#include "apps/library/arguments.hpp"
#include "plait/communicator.hpp"

namespace plait {
namespace {

using detail::Access;
using detail::CommunicatorState;

Transfer checked(const Arguments& check, const Send& send, CudaStream after) {
  check.buffer(send.buffer, "buffer");
  check.rank(send.destination, "destination");
  check.require(send.tag >= 0, "the tag is {}, but must not be negative", send.tag);
  return {.sends = true,
          .peer = send.destination,
          .tag = send.tag,
          .buffer = {base_of(send.buffer), send.buffer.count, send.buffer.type, send.buffer.foreign,
                     send.buffer.device},
          .after = check.admit(send.buffer, after)};
}

Transfer checked(const Arguments& check, const Receive& receive, CudaStream after) {
  check.buffer(receive.buffer, "buffer");
  if (receive.source != any_rank) check.rank(receive.source, "source");
  check.require(receive.tag >= 0, "the tag is {}, but must not be negative", receive.tag);
  return {.sends = false,
          .peer = receive.source,
          .tag = receive.tag,
          .buffer = receive.buffer,
          .received = receive.received,
          .after = check.admit(receive.buffer, after)};
}

/// Sends may share their bytes with each other, but nothing may with a receive.
void check_apart(const Arguments& check, std::span<const Transfer> batch,
                 std::pmr::memory_resource& memory) {
  std::pmr::vector<const Transfer*> order(&memory);
  order.reserve(batch.size());
  for (const Transfer& transfer : batch) {
    if (transfer.buffer.count != 0) order.push_back(&transfer);
  }
  std::ranges::sort(order, {},
                    [](const Transfer* transfer) { return Region(transfer->buffer).begin; });
  std::uintptr_t used_until = 0;
  std::uintptr_t written_until = 0;
  for (const Transfer* transfer : order) {
    const Region region(transfer->buffer);
    check.require(region.begin >= (transfer->sends ? written_until : used_until),
                  "a receive's buffer overlaps another buffer of the batch");
    used_until = std::max(used_until, region.end);
    if (!transfer->sends) written_until = region.end;
  }
}

}  // namespace

Event Communicator::send(ConstBuffer buffer, int destination, int tag, const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  std::array batch{checked(Arguments(state, "send"), Send{buffer, destination, tag}, how.after)};
  return state.submit(batch, how);
}

Event Communicator::receive(Buffer buffer, int source, int tag, Received* received,
                            const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  std::array batch{
      checked(Arguments(state, "receive"), Receive{buffer, source, tag, received}, how.after)};
  return state.submit(batch, how);
}

Event Communicator::start_send(ConstBuffer buffer, int destination, int tag,
                               std::optional<std::chrono::milliseconds> timeout, CudaStream after) {
  CommunicatorState& state = Access::state(*this);
  return state.start(checked(Arguments(state, "send"), Send{buffer, destination, tag}, after),
                     timeout);
}

Event Communicator::start_receive(Buffer buffer, int source, int tag, Received* received,
                                  std::optional<std::chrono::milliseconds> timeout,
                                  CudaStream after) {
  CommunicatorState& state = Access::state(*this);
  return state.start(
      checked(Arguments(state, "receive"), Receive{buffer, source, tag, received}, after), timeout);
}

Event Communicator::batch_send_receive(std::span<const Send> sends,
                                       std::span<const Receive> receives, const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  const Arguments check(state, "batch_send_receive");
  // Enough for 128 transfers. Calls may come from several threads, so the room is on the stack.
  std::array<std::byte, 128 * (sizeof(Transfer) + sizeof(void*)) + 64> room;
  std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
  std::pmr::vector<Transfer> batch(&memory);
  batch.reserve(sends.size() + receives.size());
  for (const Receive& receive : receives) batch.push_back(checked(check, receive, how.after));
  for (const Send& send : sends) batch.push_back(checked(check, send, how.after));
  check_apart(check, batch, memory);
  return state.submit(batch, how);
}

}  // namespace plait
