#include "apps/library/arguments.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "apps/library/runtime_core.hpp"
#include "interfaces/collective/preparing.hpp"

namespace plait {

void Arguments::refuse(fmt::string_view format, fmt::format_args values) const {
  throw Error(ErrorKind::invalid_argument,
              fmt::format("{} on group \"{}\", rank {}: {}", call_, state_.settings().name,
                          state_.rank(), fmt::vformat(format, values)));
}

void Arguments::refuse_types(ConstBuffer input, ConstBuffer output) const {
  const std::string from = describe_type(input.type, input.foreign);
  const std::string to = describe_type(output.type, output.foreign);
  refuse("the input is {}, but the output {}", fmt::make_format_args(from, to));
}

template <class Action>
Mark Arguments::on_device(DeviceId device, Action action) const {
  Devices& devices = detail::Access::core(state_.runtime())->devices();
  const std::size_t count = devices.names().size();
  require(static_cast<std::size_t>(device) < count,
          "the buffer is on device {}, but the devices are 0 to {}", static_cast<int>(device),
          count - 1);
  try {
    return action(devices[device]);
  } catch (const Error& error) {
    require(error.kind() != ErrorKind::invalid_argument, "{}", error.what());
    throw;
  }
}

Mark Arguments::admit_to_device(ConstBuffer buffer, CudaStream after) const {
  return on_device(buffer.device, [&](Device& device) {
    device.check(buffer);
    return buffer.count == 0 ? 0 : device.mark(after);
  });
}

Mark Arguments::admit(CallKind kind, ConstBuffer input, ConstBuffer output,
                      CudaStream after) const {
  if (has_root(kind.collective) && kind.collective != Collective::broadcast &&
      kind.root != state_.rank())
    (kind.collective == Collective::scatter ? input : output) = {};
  const auto admit = [&](Device& device) {
    for (const ConstBuffer& buffer : {input, output}) {
      if (buffer.device == kind.device) device.check(buffer);
    }
    device.wake_up();
    if (reduces(kind.collective) && state_.size() > 1 && kind.bytes >= device.sharing().least_bytes)
      device.prepare_moves(kind.type);
    return device.mark(after);
  };
  try {
    return on_device(kind.device, admit);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::invalid_argument) throw;
    throw fail_to_prepare(kind.collective, state_.group(), *state_.order(), error);
  }
}

ForeignType foreign_type(std::string_view name) { return foreign_type_of(name); }

CheckedBlocks Arguments::blocks(ConstBuffer buffer, const Blocks& blocks, std::string_view role,
                                std::span<std::size_t> offsets) const {
  const std::size_t ranks = offsets.size();
  require(blocks.counts.size() == ranks, "the {} has {} counts for {} ranks", role,
          blocks.counts.size(), ranks);
  require(blocks.offsets.empty() || blocks.offsets.size() == ranks,
          "the {} has {} offsets for {} ranks", role, blocks.offsets.size(), ranks);
  std::size_t total = 0;
  std::size_t first = buffer.count;
  std::size_t last = 0;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    const std::size_t count = blocks.counts[rank];
    const std::size_t offset = offsets[rank] =
        blocks.offsets.empty() ? total : blocks.offsets[rank];
    if (count == 0) continue;
    require(offset <= buffer.count && count <= buffer.count - offset,
            "block {} of the {} has {} elements from element {}, but the {} has only {}", rank,
            role, count, offset, role, buffer.count);
    total += count;
    first = std::min(first, offset);
    last = std::max(last, offset + count);
  }
  return {.blocks = {blocks.counts, offsets},
          .hull = Region(buffer, first, total == 0 ? 0 : last - first)};
}

void Arguments::apart(const Blocks& blocks, std::string_view role,
                      std::span<std::size_t> room) const {
  std::size_t filled = 0;
  for (std::size_t rank = 0; rank < room.size(); ++rank) {
    if (blocks.counts[rank] != 0) room[filled++] = rank;
  }
  const std::span order = room.first(filled);
  std::ranges::sort(order, {}, [&](std::size_t rank) { return blocks.offsets[rank]; });
  for (std::size_t i = 1; i < order.size(); ++i) {
    require(blocks.offsets[order[i - 1]] + blocks.counts[order[i - 1]] <= blocks.offsets[order[i]],
            "blocks {} and {} of the {} overlap", order[i - 1], order[i], role);
  }
}

}  // namespace plait
