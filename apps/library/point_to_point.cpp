#include <algorithm>
#include <array>
#include <memory_resource>

#include "apps/library/arguments.hpp"
#include "plait/communicator.hpp"

namespace plait {
namespace {

using detail::Access;
using detail::CommunicatorState;

void check_pieces(const Arguments& check, const Send& send) {
  std::size_t count = send.buffer.count;
  for (const ConstBuffer& piece : send.more) {
    check.buffer(piece, "piece");
    check.require(piece.type == send.buffer.type && piece.foreign == send.buffer.foreign,
                  "the pieces of a message differ in type");
    check.require(piece.device == DeviceId::cpu && send.buffer.device == DeviceId::cpu,
                  "a message in pieces must lie in the host's memory");
    count += piece.count;
    check.require(count <= Signature::most_elements, "a message has at most {} elements",
                  Signature::most_elements);
  }
}

void check_source_and_tag(const Arguments& check, int source, int tag) {
  if (source != any_rank) check.rank(source, "source");
  check.require(tag >= 0 || tag == any_tag, "the tag is {}, but must not be negative", tag);
}

Transfer checked(const Arguments& check, const Send& send, CudaStream after) {
  check.buffer(send.buffer, "buffer");
  check_pieces(check, send);
  check.rank(send.destination, "destination");
  check.require(send.tag >= 0, "the tag is {}, but must not be negative", send.tag);
  return {.sends = true,
          .peer = send.destination,
          .tag = send.tag,
          .buffer = {base_of(send.buffer), send.buffer.count, send.buffer.type, send.buffer.foreign,
                     send.buffer.device},
          .more = send.more,
          .after = check.admit(send.buffer, after)};
}

Transfer checked(const Arguments& check, const Receive& receive, CudaStream after) {
  check.buffer(receive.buffer, "buffer");
  check_source_and_tag(check, receive.source, receive.tag);
  check.require(receive.allocator == nullptr ||
                    (receive.buffer.count == 0 && receive.buffer.device == DeviceId::cpu),
                "a receive with an allocator takes an empty buffer of the host's");
  return {.sends = false,
          .peer = receive.source,
          .tag = receive.tag,
          .buffer = receive.buffer,
          .received = receive.received,
          .allocator = receive.allocator,
          .after = check.admit(receive.buffer, after)};
}

struct UsedRegion {
  Region region;
  bool is_sent;
};

/// Sends may share their bytes with each other, but nothing may with a receive.
void check_apart(const Arguments& check, std::span<const Transfer> batch,
                 std::pmr::memory_resource& memory) {
  std::pmr::vector<UsedRegion> order(&memory);
  order.reserve(batch.size());
  for (const Transfer& transfer : batch) {
    if (transfer.buffer.count != 0) order.push_back({Region(transfer.buffer), transfer.sends});
    for (const ConstBuffer& piece : transfer.more) {
      if (piece.count != 0) order.push_back({Region(piece), true});
    }
  }
  std::ranges::sort(order, {}, [](const UsedRegion& used) { return used.region.begin; });
  std::uintptr_t used_until = 0;
  std::uintptr_t written_until = 0;
  for (const auto& [region, is_sent] : order) {
    check.require(region.begin >= (is_sent ? written_until : used_until),
                  "a receive's buffer overlaps another buffer of the batch");
    used_until = std::max(used_until, region.end);
    if (!is_sent) written_until = region.end;
  }
}

Received run_probe(CommunicatorState& state, Probing probing, int source, int tag,
                   std::optional<std::chrono::milliseconds> timeout) {
  check_source_and_tag(Arguments(state, "probe"), source, tag);
  Received found;
  std::array batch{
      Transfer{.probing = probing, .peer = source, .tag = tag, .buffer = {}, .received = &found}};
  CallOptions how;
  how.timeout = timeout;
  state.submit(batch, how);
  return found;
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

Event Communicator::start_receive(const Receive& receive,
                                  std::optional<std::chrono::milliseconds> timeout) {
  CommunicatorState& state = Access::state(*this);
  return state.start(checked(Arguments(state, "receive"), receive, {}), timeout);
}

Received Communicator::probe(int source, int tag,
                             std::optional<std::chrono::milliseconds> timeout) {
  return run_probe(Access::state(*this), Probing::waiting, source, tag, timeout);
}

std::optional<Received> Communicator::try_probe(int source, int tag) {
  const Received found = run_probe(Access::state(*this), Probing::once, source, tag, {});
  return found.source != any_rank ? std::optional(found) : std::nullopt;
}

Event Communicator::batch_send_receive(std::span<const Send> sends,
                                       std::span<const Receive> receives, const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  const Arguments check(state, "batch_send_receive");
  // Enough for 128 transfers. Calls may come from several threads, so the room is on the stack.
  std::array<std::byte, 128 * (sizeof(Transfer) + sizeof(UsedRegion)) + 64> room;
  std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
  std::pmr::vector<Transfer> batch(&memory);
  batch.reserve(sends.size() + receives.size());
  for (const Receive& receive : receives) batch.push_back(checked(check, receive, how.after));
  for (const Send& send : sends) batch.push_back(checked(check, send, how.after));
  check_apart(check, batch, memory);
  return state.submit(batch, how);
}

}  // namespace plait
