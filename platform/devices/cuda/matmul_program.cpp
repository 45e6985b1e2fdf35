// A matmul of whole tensors goes to cuBLASLt, whose matrices are in column-major order. Its strides
// are known only at the launch; where they do not suit, a plain kernel takes it.

#include <bit>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/formulas.hpp"
#include "platform/devices/cuda/cuda_program.hpp"
#include "platform/devices/cuda/printing/code.hpp"
#include "platform/devices/cuda/printing/steps.hpp"

namespace plait::cuda {
namespace {

/// As in kernels/strided_matmul.cuh. The operands are the left, the right and the result.
struct StridedMatmul {
  static constexpr std::size_t axes = ir::most_axes + 1;
  static constexpr std::size_t rows = axes - 3;
  static constexpr std::size_t columns = axes - 2;
  static constexpr std::size_t depth = axes - 1;

  std::array<std::uint64_t, Commands::late_words> unused;
  std::array<Address, 3> operands;
  std::array<std::int64_t, axes> counts;
  std::array<std::array<std::int64_t, axes>, 3> strides;
};
static_assert(StridedMatmul::axes == 9);

/// cuBLASLt takes one axis of a batch. It is called for each index of the others.
constexpr std::int64_t most_blas_calls = 256;

void merge_batch_axes(StridedMatmul& job) {
  for (std::size_t inner = StridedMatmul::rows - 1, outer = inner; outer-- > 0;) {
    if (job.counts[outer] == 1) continue;
    if (std::ranges::all_of(job.strides, [&](const auto& strides) {
          return strides[outer] == strides[inner] * job.counts[inner];
        })) {
      job.counts[inner] *= std::exchange(job.counts[outer], 1);
    } else {
      inner = outer;
    }
  }
}

class MatmulProgram final : public CudaProgram {
 public:
  MatmulProgram(std::shared_ptr<Workshop> workshop, const ir::Kernel& kernel)
      : workshop_(std::move(workshop)),
        graph_(kernel.graph),
        formulas_(*kernel.size_names, kernel.outer_variables),
        step_(steps_of(kernel)[0]),
        allows_tf32_(kernel.allows_tf32) {
    const std::array views{&step_.inputs[0], &step_.inputs[1], &*step_.output};
    const std::size_t first_axis = StridedMatmul::depth - step_.counts.size();
    counts_.fill(formulas_.constant(1));
    counts_[StridedMatmul::depth] = formulas_.add(views[0]->counts.back());
    for (std::size_t side = 0; side < views.size(); ++side) {
      Operand& operand = operands_[side];
      operand.buffer =
          std::ranges::lower_bound(kernel.arguments, views[side]->root) - kernel.arguments.begin();
      operand.type = views[side]->type;
      operand.first = formulas_.add(views[side]->first);
      operand.strides.fill(formulas_.constant(0));
      for (std::size_t axis = first_axis; axis < StridedMatmul::depth; ++axis) {
        const bool is_depth = side < 2 && axis == StridedMatmul::columns - side;
        operand.strides[is_depth ? StridedMatmul::depth : axis] =
            formulas_.add(views[side]->strides[axis - first_axis]);
        counts_[axis] = formulas_.add(step_.counts[axis - first_axis]);
      }
    }
    for (const Bound& bound : step_.bounds) add_checks(bound);
    plain_ = workshop_->compiler.compile(
        {"plait_strided_matmul",
         fmt::format("#include \"strided_matmul.cuh\"\nextern \"C\" __global__ void "
                     "plait_strided_matmul(const __grid_constant__ StridedMatmul job) {{\n"
                     "  multiply_strided<{}, {}>(job);\n}}\n",
                     name_of(operands_[0].type), name_of(operands_[2].type))},
        2 * 256 * sizeof(float));
  }

  void await() const override {
    workshop_->blas.start();
    plain_.get();
  }

  void add_to(Commands& commands, const KernelLaunch& launch,
              std::vector<std::int64_t>& registers) const override {
    registers.resize(std::max(registers.size(), formulas_.register_count()));
    formulas_.begin(launch.sizes, registers.data());
    StridedMatmul job{};
    for (std::size_t axis = 0; axis < StridedMatmul::axes; ++axis) {
      job.counts[axis] = registers[counts_[axis]];
      if (job.counts[axis] == 0 && axis != StridedMatmul::depth) return;
      for (std::size_t side = 0; side < operands_.size(); ++side)
        job.strides[side][axis] = registers[operands_[side].strides[axis]];
    }
    for (const Check& check : checks_) apply(check, registers);
    for (std::size_t side = 0; side < operands_.size(); ++side) {
      const Operand& operand = operands_[side];
      job.operands[side] = address_of(launch.buffers[operand.buffer]) +
                           (registers[operand.first] * size_of(operand.type));
    }
    merge_batch_axes(job);
    if (!add_blas_calls(commands, job)) add_plain_kernel(commands, job);
  }

 private:
  using Register = ir::Formulas::Register;

  struct Operand {
    std::size_t buffer = 0;
    DataType type = DataType::fp32;
    Register first = 0;
    std::array<Register, StridedMatmul::axes> strides{};
  };

  /// It fails if `room` is negative, unless `least_extent` is 0.
  struct Check {
    FaultSite site;
    Register room;
    Register least_extent;
    std::vector<Register> values = {};
  };

  void add_checks(const Bound& bound) {
    Check check{{FaultSite::Kind::window, step_.operation, bound.tensor},
                formulas_.constant(0),
                formulas_.constant(1)};
    for (const Sizes* sizes : {&bound.offset, &bound.extents, &bound.whole}) {
      for (const Size& size : *sizes) check.values.push_back(formulas_.add(size));
    }
    for (const Size& extent : bound.extents)
      check.least_extent = formulas_.min(check.least_extent, formulas_.add(extent));
    for (const std::size_t axis : bound.open_axes) {
      const Size after = bound.whole[axis] - bound.offset[axis] - bound.extents[axis];
      check.room = formulas_.min(check.room, formulas_.add(Size::min(bound.offset[axis], after)));
    }
    checks_.push_back(check);
    if (!bound.root_elements) return;
    Size after = *bound.root_elements - 1 - bound.first;
    for (std::size_t axis = 0; axis < bound.strides.size(); ++axis)
      after = after - ((bound.extents[axis] - 1) * bound.strides[axis]);
    check.site.kind = FaultSite::Kind::root;
    check.room = formulas_.add(Size::min(bound.first, after));
    checks_.push_back(check);
  }

  void apply(const Check& check, const std::vector<std::int64_t>& registers) const {
    if (registers[check.room] >= 0 || registers[check.least_extent] == 0) return;
    Shape values;
    for (const Register value : check.values) values.push_back(registers[value]);
    refuse_at(*graph_, check.site, values);
  }

  /// The operand as a matrix with these two axes, if one of them has no gaps.
  [[nodiscard]] std::optional<MatrixProduct::Matrix> matrix_of(const StridedMatmul& job,
                                                               std::size_t side, std::size_t down,
                                                               std::size_t across,
                                                               std::size_t batch) const {
    const auto& strides = job.strides[side];
    const auto element = static_cast<std::int64_t>(size_of(operands_[side].type));
    std::uint64_t spread = job.operands[side] | 256U;
    for (std::size_t axis = 0; axis < StridedMatmul::rows; ++axis)
      spread |= job.counts[axis] == 1 ? 0 : strides[axis] * element;
    for (const bool is_transposed : {false, true}) {
      const std::int64_t leading = job.counts[across] == 1 ? job.counts[down] : strides[across];
      if ((job.counts[down] == 1 || strides[down] == 1) && leading >= job.counts[down] &&
          leading <= INT32_MAX) {
        return MatrixProduct::Matrix{operands_[side].type, is_transposed, leading,
                                     job.counts[batch] == 1 ? 0 : strides[batch],
                                     std::uint32_t{1} << std::countr_zero(spread)};
      }
      std::swap(down, across);
    }
    return std::nullopt;
  }

  bool add_blas_calls(Commands& commands, StridedMatmul job) const {
    const std::span batch_counts = std::span(job.counts).first(StridedMatmul::rows);
    const std::size_t batch = std::ranges::max_element(batch_counts) - batch_counts.begin();
    std::int64_t calls = 1;
    for (std::size_t axis = 0; axis < batch_counts.size(); ++axis)
      calls *= axis == batch ? 1 : batch_counts[axis];
    if (calls > most_blas_calls || job.counts[StridedMatmul::depth] == 0 ||
        std::ranges::max(job.counts) > INT32_MAX)
      return false;
    // A result whose rows have no gaps is the transposed product of the operands, swapped.
    const bool swaps = job.counts[StridedMatmul::columns] == 1
                           ? job.strides[2][StridedMatmul::rows] != 1
                           : job.strides[2][StridedMatmul::columns] == 1;
    const std::size_t down = swaps ? StridedMatmul::columns : StridedMatmul::rows;
    const std::size_t across = swaps ? StridedMatmul::rows : StridedMatmul::columns;
    const std::array<std::size_t, 3> sides{swaps ? 1U : 0U, swaps ? 0U : 1U, 2U};
    const auto a = matrix_of(job, sides[0], down, StridedMatmul::depth, batch);
    const auto b = matrix_of(job, sides[1], StridedMatmul::depth, across, batch);
    const auto d = matrix_of(job, sides[2], down, across, batch);
    if (!a || !b || !d || d->is_transposed) return false;
    const auto plan = workshop_->blas.plan_for({job.counts[down], job.counts[across],
                                                job.counts[StridedMatmul::depth], job.counts[batch],
                                                *a, *b, *d, allows_tf32_});
    if (!plan) return false;
    commands.scratch_bytes = std::max(commands.scratch_bytes, plan->workspace_bytes());
    job.counts[batch] = 1;
    for (std::int64_t call = 0; call < calls; ++call) {
      commands.list.push_back({.plan = plan, .words = sides.size()});
      for (const std::size_t side : sides) {
        std::int64_t first = 0;
        for (std::int64_t rest = call, axis = 0; rest != 0; rest /= job.counts[axis++])
          first += rest % job.counts[axis] * job.strides[side][axis];
        commands.words.push_back(job.operands[side] + (first * size_of(operands_[side].type)));
      }
    }
    return true;
  }

  void add_plain_kernel(Commands& commands, const StridedMatmul& job) const {
    std::int64_t points = 1;
    for (std::size_t axis = 0; axis < StridedMatmul::depth; ++axis)
      points *= ir::divide_up(job.counts[axis], axis < StridedMatmul::rows ? 1 : 16);
    const auto words = std::bit_cast<std::array<std::uint64_t, sizeof job / 8>>(job);
    commands.list.push_back(
        {.function = &plain_.get(),
         .blocks = static_cast<unsigned>(std::min<std::int64_t>(points, INT32_MAX)),
         .threads = 256,
         .words = words.size()});
    commands.words.insert(commands.words.end(), words.begin(), words.end());
  }

  std::shared_ptr<Workshop> workshop_;
  std::shared_ptr<const ir::Graph> graph_;
  ir::Formulas formulas_;
  Step step_;
  bool allows_tf32_;
  std::array<Register, StridedMatmul::axes> counts_{};
  std::array<Operand, 3> operands_;
  std::vector<Check> checks_;
  std::shared_future<Function> plain_;
};

}  // namespace

std::shared_ptr<const KernelProgram> make_matmul_program(const std::shared_ptr<Workshop>& workshop,
                                                         const ir::Kernel& kernel) {
  return std::make_shared<MatmulProgram>(workshop, kernel);
}

}  // namespace plait::cuda
