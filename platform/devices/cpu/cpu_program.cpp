#include "platform/devices/cpu/cpu_program.hpp"

#include "platform/devices/cpu/kernels/tiles/packed.hpp"
#include "platform/devices/cpu/product.hpp"

namespace plait {

CpuProgram::CpuProgram(ir::Kernel kernel, CodeTable& codes)
    : shared_(codes.share(CpuCode(kernel))),
      size_count_(kernel.size_names->size() + kernel.outer_variables.size()),
      kernel_(std::move(kernel)) {}

std::int64_t CpuProgram::register_bytes() const {
  return ir::round_up(
      static_cast<std::int64_t>(shared_->code.formulas.register_count() * sizeof(std::int64_t)),
      64);
}

CpuProgram::Extent CpuProgram::measure(std::span<const std::int64_t> sizes,
                                       std::vector<std::int64_t>& registers) const {
  const auto& [formulas, grid, indices, points, body] = shared_->code;
  registers.resize(std::max(registers.size(), formulas.register_count()));
  if (!shared_->last.recall(sizes.first(size_count_), registers.data())) {
    formulas.begin(sizes, registers.data());
    shared_->last.keep(registers.data());
  }
  std::int64_t packing = 0;
  for (const auto& [kernels, rows, depth, columns, format] : body.products)
    packing = std::max(packing, kernels == nullptr
                                    ? room_for_panels(format, registers[rows], registers[depth])
                                    : room_for_product(*kernels, registers[rows], registers[depth],
                                                       registers[columns]));
  return {registers[points], registers[body.work],
          register_bytes() + registers[body.tile_bytes] + packing};
}

void CpuProgram::run(const KernelLaunch& launch, std::int64_t first, std::int64_t end,
                     std::byte* scratch, AddLocks& locks, Stopwatch* stopwatch) const {
  auto* registers = reinterpret_cast<std::int64_t*>(scratch);
  const auto& [formulas, grid, indices, points, body] = shared_->code;
  if (!shared_->last.recall(launch.sizes.first(size_count_), registers))
    formulas.begin(launch.sizes, registers);
  std::byte* tiles = scratch + register_bytes();
  TileCall call;
  const KernelFrame frame{kernel_,   formulas, launch.buffers,
                          registers, tiles,    tiles + registers[body.tile_bytes],
                          locks,     call,     stopwatch};
  for (std::int64_t point = first; point < end; ++point) {
    if (stopwatch != nullptr) stopwatch->begin_point(point);
    std::int64_t rest = point;
    for (std::size_t axis = grid.size(); axis-- > 0; rest /= registers[grid[axis]])
      registers[indices[axis].place] = rest % registers[grid[axis]];
    for (const ir::Formulas::Variable& index : indices) formulas.compute(index.level, registers);
    execute(body.instructions, 0, body.instructions.size(), frame);
  }
}

}  // namespace plait
