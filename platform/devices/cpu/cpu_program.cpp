#include "platform/devices/cpu/cpu_program.hpp"

#include "platform/devices/cpu/kernels/tiles/packed.hpp"
#include "platform/devices/cpu/product.hpp"

namespace plait {

CpuProgram::CpuProgram(ir::Kernel kernel)
    : kernel_(std::move(kernel)), formulas_(*kernel_.size_names, kernel_.outer_variables) {
  points_ = formulas_.constant(1);
  for (std::uint32_t variable = kernel_.variable; const Size& count : kernel_.grid) {
    grid_.push_back(formulas_.add(Size::max(count, 0)));
    indices_.push_back(formulas_.declare(variable++));
    points_ = formulas_.multiply(points_, grid_.back());
  }
  body_ = translate(kernel_, formulas_);
}

std::int64_t CpuProgram::register_bytes() const {
  return ir::round_up(static_cast<std::int64_t>(formulas_.register_count() * sizeof(std::int64_t)),
                      64);
}

CpuProgram::Extent CpuProgram::measure(std::span<const std::int64_t> sizes,
                                       std::vector<std::int64_t>& registers) const {
  registers.resize(std::max(registers.size(), formulas_.register_count()));
  formulas_.begin(sizes, registers.data());
  std::int64_t packing = 0;
  for (const auto& [kernels, rows, depth, columns, format] : body_.products)
    packing = std::max(
        packing, kernels == nullptr ? room_for_panels(format, registers[rows], registers[depth]) : room_for_product(*kernels, registers[rows], registers[depth], registers[columns]));
  return {registers[points_], registers[body_.work],
          register_bytes() + registers[body_.tile_bytes] + packing};
}

void CpuProgram::run(const KernelLaunch& launch, std::int64_t first, std::int64_t end,
                     std::byte* scratch, AddLocks& locks, Stopwatch* stopwatch) const {
  auto* registers = reinterpret_cast<std::int64_t*>(scratch);
  formulas_.begin(launch.sizes, registers);
  std::byte* tiles = scratch + register_bytes();
  TileCall call;
  const KernelFrame frame{*kernel_.graph, formulas_, launch.buffers,
                          registers,      tiles,     tiles + registers[body_.tile_bytes],
                          locks,          call,      stopwatch};
  for (std::int64_t point = first; point < end; ++point) {
    if (stopwatch != nullptr) stopwatch->begin_point(point);
    std::int64_t rest = point;
    for (std::size_t axis = grid_.size(); axis-- > 0; rest /= registers[grid_[axis]])
      registers[indices_[axis].place] = rest % registers[grid_[axis]];
    for (const ir::Formulas::Variable& index : indices_) formulas_.compute(index.level, registers);
    execute(body_.instructions, 0, body_.instructions.size(), frame);
  }
}

}  // namespace plait
