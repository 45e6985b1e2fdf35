#include "platform/devices/cuda/printing/plan.hpp"

#include <bit>

#include "interfaces/graph/layout.hpp"
#include "platform/devices/cuda/printing/matrix_units.hpp"

namespace plait::cuda {
namespace {

/// Of one tile, in one thread.
constexpr std::int64_t most_held_elements = 128;
constexpr std::int64_t most_tile_elements = 65536;
/// So many loads of 16 bytes in each thread keep the memory busy.
constexpr std::int64_t packs_in_flight = 4;
constexpr std::int64_t most_exchange_bytes = 8192;

std::int64_t power_above(std::int64_t number) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(number)));
}

bool is_at_most(const Size& count, const Size& most) {
  if (count == most || ir::at_least(most, count)) return true;
  const std::span terms = detail::SizeParts::terms_of(count);
  if (terms.size() != 1 || terms[0].atoms.size() != 1) return false;
  const ir::Atom& atom = *terms[0].atoms[0];
  return atom.kind == ir::Atom::Kind::min && count == Size::min(atom.left, atom.right) &&
         (is_at_most(atom.left, most) || is_at_most(atom.right, most));
}

/// The largest operand that a step on tiles would hold, or null if it cannot be one.
const View* largest_tile_of(const Step& step) {
  if (!step.output || step.output->nz ||
      std::ranges::any_of(step.inputs, [](const View& view) { return view.nz.has_value(); }))
    return nullptr;
  const bool folds_rows = step.kind == ir::Kind::reduce && step.axis() + 1 == step.counts.size() &&
                          leading(step.inputs[0].shape) == leading(step.output->shape);
  if (!folds_rows && step.kind != ir::Kind::map && step.kind != ir::Kind::iota &&
      step.kind != ir::Kind::multiply_add)
    return nullptr;
  const View& view = folds_rows ? step.inputs[0] : *step.output;
  if (!ir::is_constant(view.shape)) return nullptr;
  const std::int64_t elements = ir::volume_of(view.shape).value();
  return elements > 0 && elements <= most_tile_elements ? &view : nullptr;
}

class Planner {
 public:
  Planner(Plan& plan, const ir::Kernel& kernel, std::int64_t most_shared_bytes)
      : plan_(plan), graph_(*kernel.graph), room_(most_shared_bytes - most_exchange_bytes) {}

  void run() {
    for (const Step& step : plan_.steps) {
      for (const View& input : step.inputs) meet(input.root);
      if (step.output) plan_.written.insert(meet(step.output->root).place);
    }
    choose_matrix_units();
    if (!plan_.layout.has_matrix_units) choose_plain_layout();
    for (std::size_t i = 0; i < plan_.steps.size(); ++i) {
      const View* largest = largest_tile_of(plan_.steps[i]);
      plan_.ways[i].is_on_tiles = largest != nullptr && fits(TileShape::of(largest->shape)) &&
                                  exchange_bytes(plan_.steps[i]) <= most_exchange_bytes;
    }
    choose_registers();
    lay_out_panels();
    lay_out_tiles();
  }

 private:
  struct Use {
    std::size_t step;
    const View* view;
    bool writes;
  };

  /// A tile counts as shared until it has its real home.
  const Home& meet(ir::StorageId root) {
    const ir::Storage& storage = graph_.storages[root];
    const bool is_tile = storage.space != ir::Space::ddr;
    const bool is_literal =
        storage.role == ir::Role::constant && storage.data->size() == size_of(storage.type);
    const std::int64_t slot = (std::int64_t{storage.slot} * std::ssize(ir::space_names)) +
                              static_cast<int>(storage.space);
    return plan_.homes[root] = {is_tile      ? Home::Kind::shared
                                : is_literal ? Home::Kind::literal
                                             : Home::Kind::argument,
                                is_tile && storage.slot >= 0 ? -1 - slot : std::int64_t{root}};
  }

  [[nodiscard]] bool fits(TileShape tile) const {
    return plan_.layout.elements_for(tile.rows, tile.columns) <= most_held_elements;
  }

  /// What a step on tiles needs for a fold whose rows lie in several warps.
  [[nodiscard]] std::int64_t exchange_bytes(const Step& step) const {
    if (step.kind != ir::Kind::reduce || plan_.layout.lanes <= 32 ||
        step.inputs[0].shape.back() == 1)
      return 0;
    const std::int64_t rows = plan_.layout.rows_for(TileShape::of(step.output->shape).rows);
    return plan_.layout.threads / 32 * rows * 8;
  }

  /// Four warps have 64 rows. More than three such groups would leave each too few registers.
  void choose_matrix_units() {
    std::int64_t rows = 0;
    for (const Step& step : plan_.steps) {
      if (suits_matrix_units(step)) rows = std::max(rows, TileShape::of(step.output->shape).rows);
    }
    const std::int64_t groups = ir::divide_up(rows, 64);
    const ThreadLayout usual =
        std::exchange(plan_.layout, {128 * (groups > 3 ? 2 : groups), 4, 2, true});
    std::int64_t room = room_;
    for (std::size_t i = 0; i < plan_.steps.size(); ++i) {
      const Step& step = plan_.steps[i];
      if (!suits_matrix_units(step) || largest_tile_of(step) == nullptr ||
          !fits(TileShape::of(step.output->shape)))
        continue;
      const auto [rows_of_left, depth] = TileShape::of(step.inputs[0].shape);
      const std::int64_t most_bytes = 2 * ir::round_up(depth, 64) *
                                      (ir::round_up(rows_of_left, plan_.layout.rows_at_once()) +
                                       ir::round_up(step.output->shape.back().value(), 64));
      if (most_bytes > room) continue;
      room -= most_bytes;
      plan_.ways[i].uses_matrix_units = true;
      skip_operand_copies(plan_, i);
    }
    if (room == room_) plan_.layout = usual;
  }

  /// For the largest tile; but the sums of a product come first, since most work is on those.
  void choose_plain_layout() {
    const auto rank = [](const Step& step) {
      const View* view = largest_tile_of(step);
      return view == nullptr ? 0
                             : ir::volume_of(view->shape).value() *
                                   (step.kind == ir::Kind::multiply_add ? 4 : 1);
    };
    const auto chief = std::ranges::max_element(plan_.steps, {}, rank);
    if (chief == plan_.steps.end() || rank(*chief) == 0) return;
    const TileShape tile = TileShape::of(largest_tile_of(*chief)->shape);
    std::int64_t width = 4;
    const auto look_at = [&](const View& view) {
      if (plan_.homes.at(view.root).kind == Home::Kind::argument && size_of(view.type) == 2 &&
          ir::is_constant(view.shape) && TileShape::of(view.shape) == tile)
        width = 8;
    };
    for (const Step& step : plan_.steps) {
      std::ranges::for_each(step.inputs, look_at);
      if (step.output) look_at(*step.output);
    }
    while (tile.columns % width != 0) width /= 2;
    const std::int64_t packs = tile.columns / width;
    const std::int64_t all = tile.rows * packs;
    // A small tile is not limited by memory, but by how much each thread has to do.
    const std::int64_t threads = std::clamp<std::int64_t>(
        power_above(ir::divide_up(all, packs_in_flight * std::max<std::int64_t>(4 / width, 1))),
        std::clamp<std::int64_t>(power_above(all), 32, 128), 1024);
    const std::int64_t most_lanes = std::min(power_above(packs), threads);
    plan_.layout = {threads,
                    std::clamp(threads / power_above(tile.rows),
                               std::min<std::int64_t>(most_lanes, width < 4 ? 32 : 16), most_lanes),
                    width};
  }

  /// The tile that a use takes the storage for, if it is all of it in the threads' usual order.
  [[nodiscard]] std::optional<TileShape> as_tile(const Use& use) const {
    const Step& step = plan_.steps[use.step];
    const StepPlan& way = plan_.ways[use.step];
    const View& view = *use.view;
    const bool is_operand = step.kind == ir::Kind::multiply_add && !use.writes;
    if (!way.is_on_tiles || (is_operand && (!way.uses_matrix_units || &view != &step.inputs[0])) ||
        (use.writes && step.is_atomic()) || view.first != 0 ||
        ir::volume_of(view.shape) != ir::volume_of(graph_.storages[view.root].shape))
      return std::nullopt;
    const Sizes dense = ir::row_major_strides(view.shape);
    for (std::size_t axis = 0; axis < dense.size(); ++axis) {
      if (view.shape[axis] != 1 && view.strides[axis] != dense[axis]) return std::nullopt;
    }
    const TileShape tile = TileShape::of(view.shape);
    const bool has_the_rows = tile.rows == 1 || tile.rows == TileShape::of(step.output->shape).rows;
    return has_the_rows ? std::optional(tile) : std::nullopt;
  }

  void choose_registers() {
    std::map<ir::StorageId, std::vector<Use>> uses;
    for (std::size_t i = 0; i < plan_.steps.size(); ++i) {
      const Step& step = plan_.steps[i];
      for (const View& input : step.inputs) uses[input.root].push_back({i, &input, false});
      if (step.output) uses[step.output->root].push_back({i, &*step.output, true});
    }
    std::erase_if(plan_.homes, [&](const auto& entry) { return !uses.contains(entry.first); });
    for (const auto& [root, own] : uses) {
      Home& home = plan_.homes.at(root);
      const std::optional<TileShape> tile = as_tile(own[0]);
      if (home.kind != Home::Kind::shared || !tile ||
          !std::ranges::all_of(own, [&](const Use& use) { return as_tile(use) == tile; }))
        continue;
      home.kind = Home::Kind::registers;
      home.tile = *tile;
      mark_partial_writes(own);
    }
  }

  /// Whether these counts are the same in all trips of every loop.
  [[nodiscard]] bool are_steady(const Sizes& counts) const {
    bool is_steady = true;
    for (const Size& count : counts) {
      ir::for_each_leaf(count, [&](const ir::Atom& atom) {
        is_steady = is_steady && std::ranges::none_of(plan_.steps, [&](const Step& step) {
                      return (step.kind == ir::Kind::loop || step.kind == ir::Kind::element) &&
                             atom.is_variable() && step.operation->variable == atom.variable;
                    });
      });
    }
    return is_steady;
  }

  /// A write may spoil the registers beyond its counts if no use can want what was there.
  void mark_partial_writes(const std::vector<Use>& uses) {
    const Use& first = uses[0];
    const Step& opening = plan_.steps[first.step];
    const auto is_in_its_scope = [&](const Use& use) {
      int scope = plan_.steps[use.step].scope;
      while (scope > opening.scope) scope = plan_.steps[scope].scope;
      return scope == opening.scope;
    };
    const bool begins_anew = first.writes && std::ranges::all_of(uses, is_in_its_scope) &&
                             (opening.kind != ir::Kind::multiply_add || opening.sizes[0] == 0);
    const auto reads_no_more = [&](const Use& use, const Sizes& written) {
      return use.view->shape == first.view->shape &&
             std::ranges::equal(use.view->counts, written, is_at_most);
    };
    for (const Use& use : uses) {
      const Sizes& counts = use.view->counts;
      if (!use.writes || counts == use.view->shape) continue;
      const bool covers_all =
          std::ranges::all_of(uses, [&](const Use& other) { return reads_no_more(other, counts); });
      const bool is_piece = graph_.storages[use.view->root].space == ir::Space::piece;
      const bool is_steady = are_steady(counts);
      const bool is_all_that_is_read = covers_all && (is_steady || begins_anew);
      const bool finds_nothing = &use == &first && begins_anew && (is_piece || is_steady);
      plan_.ways[use.step].keeps_the_rest = !is_all_that_is_read && !finds_nothing;
    }
  }

  void lay_out_panels() {
    std::int64_t needed = 0;
    const auto for_each_operand = [&](auto visit) {
      for (std::size_t i = 0; i < plan_.steps.size(); ++i) {
        for (std::size_t side = 0; plan_.ways[i].uses_matrix_units && side < 2; ++side) {
          if (!plan_.is_in_registers(plan_.steps[i].inputs[side]))
            visit(plan_.steps[i], side, plan_.ways[i].stagings[side]);
        }
      }
    };
    for_each_operand([&](const Step& step, std::size_t side, std::optional<Staging>& staging) {
      needed += staging.emplace(staging_for(plan_.layout, step.inputs[side], side)).bytes();
    });
    for_each_operand([&](const Step& step, std::size_t side, std::optional<Staging>& staging) {
      staging->is_prefetched =
          needed + staging->bytes() <= room_ && can_prefetch(plan_, step, step.inputs[side]);
      needed += staging->is_prefetched ? staging->bytes() : 0;
      staging->offset = plan_.shared_bytes;
      plan_.shared_bytes += staging->bytes() * (staging->is_prefetched ? 2 : 1);
    });
  }

  /// The smallest places get the shared memory.
  void lay_out_tiles() {
    std::map<std::int64_t, Size> sizes;
    for (const auto& [root, home] : plan_.homes) {
      if (home.kind == Home::Kind::shared)
        sizes[home.place] = Size::max(sizes[home.place], bytes_of(graph_.storages[root]));
    }
    std::vector<std::pair<std::int64_t, Size>> places(sizes.begin(), sizes.end());
    std::ranges::sort(places, {}, [](const auto& place) {
      return std::pair(place.second.is_constant() ? place.second.value() : INT64_MAX, place.first);
    });
    for (const auto& [place, bytes] : places) {
      const Size padded = ir::count_steps(bytes, 128) * 128;
      const bool is_shared = padded.is_constant() && plan_.shared_bytes + padded.value() <= room_;
      for (auto& [root, home] : plan_.homes) {
        if (home.kind != Home::Kind::shared || home.place != place) continue;
        home.kind = is_shared ? Home::Kind::shared : Home::Kind::scratch;
        home.offset = is_shared ? plan_.shared_bytes : plan_.scratch_bytes;
      }
      if (is_shared) {
        plan_.shared_bytes += padded.value();
      } else {
        plan_.scratch_bytes = plan_.scratch_bytes + padded;
      }
    }
    plan_.exchange_offset = plan_.shared_bytes;
    for (std::size_t i = 0; i < plan_.steps.size(); ++i) {
      if (!plan_.ways[i].is_on_tiles) continue;
      plan_.shared_bytes =
          std::max(plan_.shared_bytes, plan_.exchange_offset + exchange_bytes(plan_.steps[i]));
    }
  }

  Plan& plan_;
  const ir::Graph& graph_;
  std::int64_t room_;
};

}  // namespace

std::int64_t ThreadLayout::rows_for(std::int64_t rows) const {
  return rows == 1 ? 1 : ir::divide_up(rows, rows_at_once()) * (has_matrix_units ? 2 : 1);
}

std::int64_t ThreadLayout::elements_for(std::int64_t rows, std::int64_t columns) const {
  return rows_for(rows) * (columns == 1 ? 1 : ir::divide_up(columns, lanes * width) * width);
}

TileShape TileShape::of(const Sizes& shape) {
  return {ir::volume_of(leading(shape)).value(), shape.back().value()};
}

Plan::Plan(const ir::Kernel& kernel, std::int64_t most_shared_bytes)
    : steps(steps_of(kernel)), ways(steps.size()) {
  Planner(*this, kernel, most_shared_bytes).run();
}

}  // namespace plait::cuda
