// Prints a kernel's frame, its loops and branches, and its checks.

#include "platform/devices/cuda/printing/printer.hpp"

#include "interfaces/collective/vocabulary.hpp"
#include "platform/devices/cuda/printing/block.hpp"

namespace plait::cuda {
namespace {

class Printer {
 public:
  Printer(const ir::Kernel& kernel, int most_shared_bytes)
      : kernel_(kernel), plan_(kernel, most_shared_bytes), block_(kernel, plan_) {}

  PrintedKernel run() {
    print_declarations();
    open_point();
    for (std::size_t i = 0; i < plan_.steps.size(); ++i) print_step(i);
    if (block_.barriers.is_needed_between_trips())
      code_.line("if (turn + gridDim.x < given.points) __syncthreads();");
    code_.close();

    const ThreadLayout& layout = plan_.layout;
    printed_.source.name = title();
    printed_.source.text = fmt::format(
        "#include \"faults.cuh\"\n#include \"lines.cuh\"\n#include \"products.cuh\"\n\n"
        "using Threads = Layout<{}, {}, {}, {}>;\n\n"
        "struct Given {{\n  FaultRecord* faults;\n  char* scratch;\n  uint64 program;\n"
        "  Index points;\n{}}};\n\n"
        "// With {} bytes of shared memory.\n"
        "extern \"C\" __global__ void __launch_bounds__({}) {}(const Given given) {{\n{}}}\n",
        layout.threads, layout.lanes, layout.width, layout.has_matrix_units, fields_,
        plan_.shared_bytes, layout.threads, printed_.source.name, code_.text());
    printed_.threads = static_cast<int>(layout.threads);
    printed_.shared_bytes = static_cast<int>(plan_.shared_bytes);
    printed_.scratch_bytes = plan_.scratch_bytes;
    printed_.sites = code_.sites();
    return std::move(printed_);
  }

 private:
  /// For profilers: the first few things that it computes.
  [[nodiscard]] std::string title() const {
    constexpr std::size_t most_words = 5;
    std::vector<std::string_view> words{"plait"};
    for (const Step& step : plan_.steps) {
      if (!step.output || (step.kind == ir::Kind::map && step.function == Elementwise::cast))
        continue;
      const std::string_view word = name_of(*step.operation);
      if (words.size() < most_words && std::ranges::count(words, word) == 0) words.push_back(word);
    }
    return words.size() == 1 ? "plait_copy" : fmt::format("{}", fmt::join(words, "_"));
  }

  void print_declarations() {
    std::vector<ir::StorageId> roots;
    for (const Step& step : plan_.steps) {
      for (const View& input : step.inputs) roots.push_back(input.root);
      if (step.output) roots.push_back(step.output->root);
    }
    std::set<ir::StorageId> seen;
    std::erase_if(roots, [&](ir::StorageId root) { return !seen.insert(root).second; });
    std::string sizes;
    for (const std::string& size : *kernel_.size_names) {
      const std::string name = code_.fresh_name("size");
      sizes += fmt::format("  Index {};\n", name);
      code_.add_name(size, "given." + name);
    }
    for (const std::uint32_t outer : kernel_.outer_variables) {
      sizes += fmt::format("  Index {};\n", code_.variable(outer));
      code_.line("const Index {0} = given.{0};", code_.variable(outer));
    }
    code_.line("char* const shared = shared_memory();");
    if (plan_.scratch_bytes != 0)
      code_.line("char* const scratch = given.scratch + blockIdx.x * {};",
                 code_.size(plan_.scratch_bytes));
    for (const ir::StorageId root : roots) declare(root);
    fields_ += sizes;
  }

  void declare(ir::StorageId root) {
    const Home& home = plan_.homes.at(root);
    const std::string& name = block_.name_of(root);
    const std::string_view type = name_of(kernel_.graph->storages[root].type);
    if (home.kind == Home::Kind::registers) {
      tiles_.push_back(fmt::format("Tile<Threads, {}, {}, {}> {};", type, home.tile.rows,
                                   home.tile.columns, name));
    } else if (home.kind == Home::Kind::shared || home.kind == Home::Kind::scratch) {
      code_.line("{0}* const {1} = reinterpret_cast<{0}*>({2} + {3});", type, name,
                 home.kind == Home::Kind::shared ? "shared" : "scratch", code_.size(home.offset));
    } else {
      fields_ += fmt::format("  {}* {};\n", type, name);
      code_.line("{0}* const {1} = given.{1};", type, name);
      printed_.buffers.push_back(std::ranges::lower_bound(kernel_.arguments, root) -
                                 kernel_.arguments.begin());
    }
  }

  /// If a loop's length depends on the point, later points mostly have more to do, as under a
  /// causal mask. They go first, so that the card is not left waiting for them.
  void open_point() {
    const bool goes_backwards =
        !kernel_.is_ordered && std::ranges::any_of(plan_.steps, [](const Step& step) {
          return step.kind == ir::Kind::loop && ir::has_variable(step.sizes[0]);
        });
    code_.open("for (Index turn = blockIdx.x; turn < given.points; turn += gridDim.x)");
    block_.barriers.open();
    code_.line("uint64 rest = {};", goes_backwards ? "given.points - 1 - turn" : "turn");
    for (std::size_t axis = kernel_.grid.size(); axis-- > 0;) {
      const std::string index = code_.variable(kernel_.variable + axis);
      if (axis == 0) {
        code_.line("const Index {} = rest;", index);
        break;
      }
      const std::string count = code_.size(Size::max(kernel_.grid[axis], 1));
      code_.line("const Index {} = rest % {};", index, count);
      code_.line("rest /= {};", count);
    }
    for (const std::string& tile : tiles_) code_.line("{}", tile);
  }

  void print_step(std::size_t index) {
    const Step& step = plan_.steps[index];
    for (const Bound& bound : step.bounds) check(step, bound);
    switch (step.kind) {
      case ir::Kind::loop:
      case ir::Kind::parallel:
        return open_loop(index);
      case ir::Kind::when:
        code_.open(fmt::format("if ({} > 0)", code_.size(step.sizes[0])));
        block_.barriers.open();
        return open_.push_back({1, false});
      case ir::Kind::end:
        return close_scope();
      case ir::Kind::element:
        block_.will_read(step.inputs[0]);
        return code_.line("const Index {} = {};", code_.variable(step.operation->variable),
                          block_.value(step.inputs[0], {}));
      case ir::Kind::check: {
        const Texts values{code_.unchecked(step.sizes[0]), code_.unchecked(step.sizes[1])};
        return code_.fail_if(fmt::format("{0} < 0 || {0} >= {1}", values[0], values[1]),
                             {FaultSite::Kind::check, step.operation}, values);
      }
      default:
        if (!step.output) return;
        plan_.ways[index].is_on_tiles ? print_on_tiles(block_, step, plan_.ways[index])
                                      : print_in_memory(block_, step);
    }
  }

  void check(const Step& step, const Bound& bound) {
    Sizes counts = step.counts;
    counts.insert(counts.end(), bound.extents.begin(), bound.extents.end());
    Texts conditions = block_.has_elements(counts);
    if (!bound.open_axes.empty()) {
      Texts values;
      for (const Sizes* sizes : {&bound.offset, &bound.extents, &bound.whole}) {
        for (const Size& size : *sizes) values.push_back(code_.size(size));
      }
      Texts outside;
      for (const std::size_t rank = bound.whole.size(); const std::size_t axis : bound.open_axes)
        outside.push_back(fmt::format("{0} < 0 || {0} > {2} - {1}", values[axis],
                                      values[rank + axis], values[(2 * rank) + axis]));
      conditions.push_back(fmt::format("({})", fmt::join(outside, " || ")));
      code_.fail_if(all_of(conditions), {FaultSite::Kind::window, step.operation, bound.tensor},
                    values);
      conditions.pop_back();
    }
    if (!bound.root_elements) return;
    std::string end = code_.size(*bound.root_elements);
    for (std::size_t axis = 0; axis < bound.strides.size(); ++axis) {
      if (bound.extents[axis] == 1 || bound.strides[axis] == 0) continue;
      const std::string extent = code_.size(bound.extents[axis]);
      end += fmt::format(" - ({} - 1) * {}", extent, code_.size(bound.strides[axis]));
    }
    conditions.push_back(fmt::format("({0} < 0 || {0} >= {1})", code_.size(bound.first), end));
    code_.fail_if(all_of(conditions), {FaultSite::Kind::root, step.operation, bound.tensor});
  }

  /// A function that fills the panels of one trip, if the loop has any to prefetch.
  std::string print_fetch(std::size_t loop) {
    std::string name;
    const std::string index = code_.variable(plan_.steps[loop].operation->variable);
    for (std::size_t i = loop; i < plan_.steps.size(); ++i) {
      for (std::size_t side = 0; side < 2; ++side) {
        const std::optional<Staging>& staging = plan_.ways[i].stagings[side];
        if (!staging || !staging->is_prefetched || std::cmp_not_equal(plan_.steps[i].scope, loop))
          continue;
        if (name.empty()) {
          name = code_.fresh_name("fetch");
          code_.open_apart(fmt::format("const auto {} = [&](Index {})", name, index));
        }
        print_staging(block_, plan_.steps[i], side, *staging, fmt::format("int({} & 1)", index));
      }
    }
    if (!name.empty()) code_.close(";");
    return name;
  }

  void open_loop(std::size_t loop) {
    const Step& step = plan_.steps[loop];
    Texts trips;
    for (const Size& count : step.sizes) trips.push_back(code_.size(count));
    const std::string fetch = step.kind == ir::Kind::loop ? print_fetch(loop) : "";
    if (!fetch.empty()) {
      block_.barriers.print();
      code_.line("if ({} > 0) {}(0);", trips[0], fetch);
    }
    for (std::size_t axis = 0; axis < trips.size(); ++axis) {
      code_.line("#pragma unroll 1");
      code_.open(fmt::format("for (Index {0} = 0; {0} < {1}; ++{0})",
                             code_.variable(step.operation->variable + axis), trips[axis]));
    }
    block_.barriers.open();
    open_.push_back({trips.size(), fetch.empty() && !trips.empty()});
    if (fetch.empty()) return;
    code_.line("await_panels();");
    code_.line("if ({0} + 1 < {1}) {2}({0} + 1);", code_.variable(step.operation->variable),
               trips[0], fetch);
  }

  void close_scope() {
    if (open_.back().may_need_barrier && block_.barriers.is_needed_between_trips())
      block_.barriers.print();
    block_.barriers.close();
    for (std::size_t i = 0; i < open_.back().braces; ++i) code_.close();
    open_.pop_back();
  }

  struct OpenScope {
    std::size_t braces;
    /// It is a loop whose trips do not begin with one.
    bool may_need_barrier;
  };

  const ir::Kernel& kernel_;
  Plan plan_;
  Block block_;
  Code& code_ = block_.code;
  PrintedKernel printed_;
  std::string fields_;
  Texts tiles_;
  std::vector<OpenScope> open_;
};

}  // namespace

PrintedKernel print_kernel(const ir::Kernel& kernel, int most_shared_bytes) {
  return Printer(kernel, most_shared_bytes).run();
}

}  // namespace plait::cuda
