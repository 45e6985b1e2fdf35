#include "platform/devices/cpu/cpu_code.hpp"

namespace plait {

CpuCode::CpuCode(const ir::Kernel& kernel)
    : formulas(*kernel.size_names, kernel.outer_variables), points(formulas.constant(1)) {
  for (std::uint32_t variable = kernel.variable; const Size& count : kernel.grid) {
    grid.push_back(formulas.add(Size::max(count, 0)));
    indices.push_back(formulas.declare(variable++));
    points = formulas.multiply(points, grid.back());
  }
  body = translate(kernel, formulas);
  formulas.finish();
}

std::shared_ptr<SharedCode> CodeTable::share(CpuCode code) {
  const std::size_t digest = code.formulas.digest() + code.body.instructions.size();
  const std::scoped_lock lock(mutex_);
  for (auto [entry, end] = codes_.equal_range(digest); entry != end; ++entry) {
    if (auto known = entry->second.lock(); known && known->code == code) return known;
  }
  if (codes_.size() >= sweep_at_) {
    std::erase_if(codes_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * (codes_.size() + 32);
  }
  auto shared = std::make_shared<SharedCode>(std::move(code));
  codes_.emplace(digest, shared);
  return shared;
}

}  // namespace plait
