#include "platform/devices/cuda/cuda_program.hpp"

#include "interfaces/graph/formulas.hpp"
#include "interfaces/graph/require.hpp"
#include "platform/devices/cuda/printing/printer.hpp"

namespace plait::cuda {
namespace {

/// Blocks that need a scratch are few, and each runs many points.
constexpr std::int64_t scratch_blocks_per_multiprocessor = 4;
constexpr std::int64_t most_scratch_bytes = std::int64_t{1} << 30U;

class PrintedProgram final : public CudaProgram {
 public:
  PrintedProgram(std::shared_ptr<Workshop> workshop, const ir::Kernel& kernel)
      : workshop_(std::move(workshop)),
        formulas_(*kernel.size_names, kernel.outer_variables),
        size_count_(kernel.size_names->size() + kernel.outer_variables.size()),
        is_ordered_(kernel.is_ordered) {
    PrintedKernel printed = print_kernel(kernel, workshop_->card->shared_bytes);
    words_ = PrintedKernel::fixed_words + printed.buffers.size() + size_count_;
    ir::require(words_ <= Commands::most_words,
                "a kernel has {} tensors and sizes, but one for a GPU may have {}",
                words_ - PrintedKernel::fixed_words,
                Commands::most_words - PrintedKernel::fixed_words);
    points_ = formulas_.constant(1);
    for (const Size& count : kernel.grid)
      points_ = formulas_.multiply(points_, formulas_.add(Size::max(count, 0)));
    scratch_bytes_ = formulas_.add(printed.scratch_bytes);
    threads_ = printed.threads;
    buffers_ = std::move(printed.buffers);
    explain_ = std::make_shared<Faults::Explain>(
        [graph = kernel.graph, sites = std::move(printed.sites)](std::size_t site, auto values) {
          refuse_at(*graph, sites.at(site), values);
        });
    number_ = workshop_->faults.enrol(explain_);
    function_ = workshop_->compiler.compile(std::move(printed.source), printed.shared_bytes);
  }
  ~PrintedProgram() override { workshop_->card->trim(); }

  void await() const override { function_.get(); }

  void add_to(Commands& commands, const KernelLaunch& launch,
              std::vector<std::int64_t>& registers) const override {
    registers.resize(std::max(registers.size(), formulas_.register_count()));
    formulas_.begin(launch.sizes, registers.data());
    const std::int64_t points = registers[points_];
    const std::int64_t scratch = registers[scratch_bytes_];
    if (points == 0) return;
    std::int64_t blocks = is_ordered_ ? 1 : std::min<std::int64_t>(points, INT32_MAX);
    if (scratch > 0) {
      blocks =
          std::min({blocks, scratch_blocks_per_multiprocessor * workshop_->card->multiprocessors,
                    std::max<std::int64_t>(most_scratch_bytes / scratch, 1)});
      commands.scratch_bytes = std::max<std::size_t>(commands.scratch_bytes, blocks * scratch);
    }
    commands.list.push_back(
        {&function_.get(), {}, static_cast<unsigned>(blocks), threads_, words_});
    std::vector<std::uint64_t>& words = commands.words;
    words.insert(words.end(), {0, 0, number_, static_cast<std::uint64_t>(points)});
    for (const std::size_t buffer : buffers_) words.push_back(address_of(launch.buffers[buffer]));
    for (const std::int64_t size : launch.sizes.first(size_count_)) words.push_back(size);
  }

 private:
  std::shared_ptr<Workshop> workshop_;
  ir::Formulas formulas_;
  std::size_t size_count_;
  bool is_ordered_;
  std::size_t words_ = 0;
  ir::Formulas::Register points_ = 0;
  ir::Formulas::Register scratch_bytes_ = 0;
  unsigned threads_ = 0;
  std::vector<std::size_t> buffers_;
  std::shared_ptr<const Faults::Explain> explain_;
  std::uint64_t number_ = 0;
  std::shared_future<Function> function_;
};

}  // namespace

std::shared_ptr<const KernelProgram> make_program(const std::shared_ptr<Workshop>& workshop,
                                                  const ir::Kernel& kernel) {
  const ir::Graph& graph = *kernel.graph;
  const auto is_real_in_ddr = [&](ir::TensorId tensor) {
    return is_float(graph.type_of(tensor)) && graph.space_of(tensor) == ir::Space::ddr &&
           !graph.storage_of(tensor).nz;
  };
  const bool is_whole_matmul = kernel.grid.empty() && kernel.body.size() == 1 &&
                               kernel.body[0].kind == ir::Kind::matmul &&
                               is_real_in_ddr(kernel.body[0].output()) &&
                               std::ranges::all_of(kernel.body[0].inputs, is_real_in_ddr);
  return is_whole_matmul ? make_matmul_program(workshop, kernel)
                         : std::make_shared<PrintedProgram>(workshop, kernel);
}

}  // namespace plait::cuda
