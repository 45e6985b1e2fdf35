// A few rows read each weight once, as one stream, so they run as fast as memory. More rows go over
// a *block* of weights in groups, and meanwhile prefetch the next block.

#include "platform/devices/cpu/kernels/tiles/packed.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "platform/devices/cpu/kernels/tiles/copy.hpp"
#include "platform/devices/cpu/kernels/tiles/map.hpp"
#include "platform/devices/cpu/kernels/tiles/matrix.hpp"

namespace plait {
namespace {

using ir::group_depth;
using ir::panel_width;
using ir::PanelFormat;
using ir::step_bytes;

/// Of a block, which then stays in the second-level cache beside the next one.
constexpr std::int64_t most_block_steps = 768;
constexpr std::int64_t most_block_panels = 4;
constexpr std::int64_t stream_lead_bytes = 4096;
constexpr std::int64_t group_scale_bytes = 2 * panel_width;

/// An odd number of cache lines spreads rows over the sets of a cache.
std::int64_t staged_row_bytes(std::int64_t depth) {
  return (divide_up((depth + 1) * bytes_of(DataType::fp32), 64) | 1) * 64;
}

std::int64_t rounded_row_bytes(std::int64_t depth) {
  return divide_up(depth, group_depth) * std::int64_t{sizeof(RoundedGroup)};
}

class PanelProduct {
 public:
  PanelProduct(const PanelMultiplier& multiplier, PanelFormat format, const TileCall& call,
               std::byte* room, const PanelEpilogue* epilogue)
      : multiplier_(multiplier),
        call_(call),
        room_(room),
        epilogue_(epilogue),
        format_(format),
        kernels_(&multiplier.kernels[static_cast<std::size_t>(format)]),
        streams_(call.rows <= kernels_->rows),
        unpacks_(format == PanelFormat::int4 && !streams_),
        weight_stride_(call.inputs[1].row_stride * bytes_of(call.inputs[1].type)) {
    if (unpacks_) kernels_ = &multiplier.unpacked;
    if (multiplier.amx != nullptr && format != PanelFormat::fp32 && call.rows >= least_amx_rows)
      amx_ = multiplier.amx();
    is_quantized(format) ? round_left() : stage_left();
  }

  void run() const {
    const std::int64_t steps = steps_for(format_, call_.depth);
    const std::int64_t most = streams_ ? steps : most_block_steps / (unpacks_ ? 2 : 1);
    const std::int64_t block_steps = ir::round_up(divide_up(steps, divide_up(steps, most)), 8);
    const std::int64_t whole_panels = call_.columns / panel_width;
    for (std::int64_t step = 0; step < steps; step += block_steps) {
      for (std::int64_t panel = 0; panel * panel_width < call_.columns;) {
        const auto left =
            static_cast<std::uint64_t>(std::max<std::int64_t>(whole_panels - panel, 1));
        const std::int64_t panels =
            streams_ ? 1 : std::min<std::int64_t>(std::bit_floor(left), kernels_->panels);
        multiply_block(step, std::min(block_steps, steps - step), panel, panels);
        panel += panels;
      }
    }
  }

 private:
  [[nodiscard]] Matrix converted(const Matrix& from, std::int64_t rows, DataType type,
                                 std::byte* to) const {
    const Matrix staged{to, staged_row_bytes(call_.depth) / bytes_of(type), 1, type};
    map_tile(vector_loops().front(), Elementwise::cast, {rows, call_.depth, 0, staged, {from}});
    return staged;
  }

  std::byte* take_room(std::int64_t bytes) {
    return std::exchange(room_, room_ + ir::round_up(bytes, 64));
  }

  void stage_left() {
    Matrix left = call_.inputs[0];
    const bool is_odd = format_ == PanelFormat::bf16 && call_.depth % 2 != 0;
    const auto convert_to = [&](DataType type) {
      if (left.type == type && left.column_stride == 1 && !is_odd) return;
      left =
          converted(left, call_.rows, type, take_room(call_.rows * staged_row_bytes(call_.depth)));
    };
    if (format_ == PanelFormat::bf16) convert_to(DataType::bf16);
    if (format_ == PanelFormat::fp32 || (!multiplier_.multiplies_bf16 && amx_ == nullptr))
      convert_to(DataType::fp32);
    for (std::int64_t row = 0; is_odd && row < call_.rows; ++row)
      std::memset(part_from(left, row, call_.depth).data, 0, size_of(left.type));
    left_ = left.data;
    left_stride_ = left.row_stride * bytes_of(left.type);
    left_group_bytes_ = group_depth * bytes_of(left.type);
  }

  void round_left() {
    left_stride_ = rounded_row_bytes(call_.depth);
    left_group_bytes_ = sizeof(RoundedGroup);
    std::byte* rounded = take_room(call_.rows * left_stride_);
    for (std::int64_t row = 0; row < call_.rows; ++row) {
      Matrix from = part_from(call_.inputs[0], row, 0);
      if (from.type != DataType::fp32 || from.column_stride != 1)
        from = converted(from, 1, DataType::fp32, room_);
      multiplier_.round_row(from.data, call_.depth, kernels_->offset,
                            reinterpret_cast<RoundedGroup*>(rounded + (row * left_stride_)));
    }
    left_ = rounded;
  }

  void multiply_block(std::int64_t step, std::int64_t steps, std::int64_t panel,
                      std::int64_t panels) const {
    const std::int64_t depth_before = step * step_depth(format_);
    const std::byte* weights =
        call_.inputs[1].data + (panel * weight_stride_) + (step * step_bytes);
    const auto address = reinterpret_cast<std::uintptr_t>(weights);
    BlockCall block{
        .left = left_ + (depth_before * left_group_bytes_ / group_depth),
        .left_stride = left_stride_,
        .weights = weights,
        .weight_stride = weight_stride_,
        .scales = nullptr,
        .scale_stride = call_.inputs[2].row_stride * 2,
        .steps = steps,
        .sums = part_from(call_.output, 0, panel * panel_width).data,
        .sums_stride = call_.output.row_stride * bytes_of(DataType::fp32),
        .adds = step > 0,
        .ahead = address + stream_lead_bytes,
        .ahead_step = step_bytes,
        .epilogue = step + steps == steps_for(format_, call_.depth) ? epilogue_ : nullptr,
        .column = panel * panel_width};
    if (is_quantized(format_))
      block.scales = call_.inputs[2].data + (panel * block.scale_stride) +
                     (depth_before / group_depth * group_scale_bytes);
    const std::int64_t columns = call_.columns - (panel * panel_width);
    if (streams_) return multiply_rows(block, call_.rows, 1, columns);
    if (unpacks_) unpack(block, panels);
    if (amx_ != nullptr) return multiply_on_amx(block, std::min(columns, panels * panel_width));
    // Groups of rows are about equal, as one with few rows could not hide the latency of its sums.
    // Each prefetches one panel of the next block, so there should be as many.
    const std::int64_t groups =
        std::max(divide_up(call_.rows, kernels_->rows), std::min(panels, call_.rows / 4));
    const std::int64_t shares = std::max<std::int64_t>(groups / panels, 1);
    const std::int64_t least_rows = call_.rows / groups;
    const std::int64_t taller_groups = call_.rows % groups;
    block.ahead_step = divide_up(step_bytes, shares * (unpacks_ ? 2 : 1));
    for (std::int64_t group = 0, next = 0, share = 0; group < groups; ++group) {
      const std::int64_t rows = least_rows + (group < taller_groups ? 1 : 0);
      block.ahead =
          address + ((panels + next) * weight_stride_) + (share * block.ahead_step * block.steps);
      multiply_rows(block, rows, panels, columns);
      block.left += rows * block.left_stride;
      block.sums += rows * block.sums_stride;
      block.row += rows;
      if (++share == shares) share = 0, ++next;
    }
  }

  void unpack(BlockCall& block, std::int64_t panels) const {
    const std::int64_t bytes = 2 * block.steps * step_bytes;
    for (std::int64_t panel = 0; panel < panels; ++panel)
      multiplier_.unpack(block.weights + (panel * block.weight_stride), block.steps / 4,
                         room_ + (panel * bytes));
    block.weights = room_;
    block.weight_stride = bytes;
    block.steps *= 2;
  }

  void multiply_on_amx(const BlockCall& block, std::int64_t columns) const {
    const AmxKernels::Kernel kernel = is_quantized(format_) ? amx_->groups : amx_->bf16;
    kernel({call_.rows, columns, block.steps, block.left, block.left_stride, block.weights,
            step_bytes, block.weight_stride, block.sums, block.sums_stride, block.adds,
            block.scales, block.scale_stride});
    finish_stored(block, call_.rows, columns);
  }

  /// For sums that a kernel has stored without their epilogue.
  void finish_stored(const BlockCall& block, std::int64_t rows, std::int64_t columns) const {
    if (block.epilogue == nullptr) return;
    const Matrix sums{block.sums, call_.output.row_stride, 1};
    const auto own = [&](const Matrix& whole) { return part_from(whole, block.row, block.column); };
    const VectorLoops& loops = vector_loops().front();
    for (const Matrix& addend : epilogue_->addends) {
      if (addend.data != nullptr)
        map_tile(loops, Elementwise::add, {rows, columns, 0, sums, {sums, own(addend)}});
    }
    map_tile(loops, epilogue_->rectifies ? Elementwise::relu : Elementwise::cast,
             {rows, columns, 0, own(epilogue_->result), {sums}});
  }

  /// The output has so many `columns` from this panel on.
  void multiply_rows(const BlockCall& block, std::int64_t rows, std::int64_t panels,
                     std::int64_t columns) const {
    const BlockKernel kernel = kernels_->by_shape[panels / 2][rows - 1];
    if (columns >= panel_width) return kernel(block);
    std::array<float, most_block_rows * panel_width> whole{};
    BlockCall edge = block;
    edge.sums = reinterpret_cast<std::byte*>(whole.data());
    edge.sums_stride = step_bytes;
    edge.epilogue = nullptr;
    const Matrix staged{edge.sums, panel_width, 1};
    const Matrix output{block.sums, call_.output.row_stride, 1};
    if (block.adds) copy_tile(rows, columns, staged, output);
    kernel(edge);
    copy_tile(rows, columns, output, staged);
    finish_stored(block, rows, columns);
  }

  const PanelMultiplier& multiplier_;
  const TileCall& call_;
  std::byte* room_;
  const PanelEpilogue* epilogue_;
  PanelFormat format_;
  const BlockKernels* kernels_;
  bool streams_;
  bool unpacks_;
  std::int64_t weight_stride_;
  const AmxKernels* amx_ = nullptr;
  const std::byte* left_ = nullptr;
  std::int64_t left_stride_ = 0;
  /// Of 32 elements in a row.
  std::int64_t left_group_bytes_ = 0;
};

}  // namespace

std::int64_t room_for_panels(PanelFormat format, std::int64_t rows, std::int64_t depth) {
  if (!is_quantized(format))
    return (format == PanelFormat::bf16 ? 2 : 1) * rows * staged_row_bytes(depth);
  return (rows * rounded_row_bytes(depth)) + 64 +
         std::max(staged_row_bytes(depth), most_block_panels * most_block_steps * step_bytes);
}

void multiply_panels(const PanelMultiplier& multiplier, PanelFormat format, const TileCall& call,
                     std::byte* room, const PanelEpilogue* epilogue) {
  if (call.rows > 0 && call.columns > 0)
    PanelProduct(multiplier, format, call, room, epilogue).run();
}

}  // namespace plait
