#include "interfaces/graph/operators/attention_tiles.hpp"

#include <cmath>

#include "interfaces/graph/layout.hpp"

namespace plait::operators {
namespace {

/// A CPU packs the keys for each block, and keeps the scores in its second-level cache.
constexpr std::int64_t most_block_rows_on_host = 128;
constexpr std::int64_t most_scores_on_host = 65536;
/// Of the scores in a chip's buffers or a GPU's registers.
constexpr std::int64_t side_of_scores = 64;
/// Half of the square around the diagonal is computed in vain. No chunk is shorter.
constexpr std::int64_t most_causal_tokens = 32;

std::vector<ir::Form> forms_of_inputs(const ir::Builder& build, const ir::Operation& operation) {
  std::vector<ir::Form> forms;
  std::ranges::transform(operation.inputs, std::back_inserter(forms),
                         [&](ir::TensorId input) { return build.form(input); });
  return forms;
}

Size tokens_in_block(const AttentionCall& call, bool is_for_host) {
  const std::int64_t rows = is_for_host ? most_block_rows_on_host : side_of_scores;
  const Size most =
      ir::clamp(rows / Size::max(call.group, 1), 1, call.diagonal ? most_causal_tokens : rows);
  if (!call.queries.is_constant() || !most.is_constant()) return ir::clamp(call.queries, 1, most);
  const Size queries = Size::max(call.queries, 1);
  return ir::count_steps(queries, ir::count_steps(queries, most));
}

}  // namespace

AttentionTiles::AttentionTiles(ir::Builder& build, const ir::Operation& operation,
                               std::size_t needed)
    : build_(build),
      graph_(build.graph()),
      inputs_(operation.inputs),
      call_(forms_of_inputs(build, operation), needed, *operation.call),
      type_(graph_.type_of(inputs_[0])),
      tokens_(tokens_in_block(call_, build.is_for_host())) {
  build.require((call_.group * call_.key_heads) - call_.heads,
                "attention: the heads of the queries must be a multiple of those of the keys");
  const Size fitting = most_scores_on_host / Size::max(tokens_ * call_.group, 1);
  // An extent of 1 would repeat.
  chunk_keys_ = ir::clamp(
      call_.keys, 2, build.is_for_host() ? Size::max(fitting, side_of_scores) : side_of_scores);
  if (call_.diagonal && tokens_ != 1) triangle_ = make_triangle();
  if (!call_.mask) return;
  ir::TensorId mask = inputs_[*call_.mask];
  if (const Sizes shape = build.form(mask).shape; shape.size() < 4)
    mask = build.reshape(mask, ir::padded(shape, 4));
  bias_ = is_float(graph_.type_of(mask))
              ? mask
              : build.map(Elementwise::where, {mask, number(0), number(-HUGE_VAL)});
}

/// The least of a score and its element is that score up to the diagonal, and hides it beyond.
ir::TensorId AttentionTiles::make_triangle() {
  const Shape shape{most_causal_tokens, most_causal_tokens};
  std::vector<std::byte> bytes(ir::volume_of(shape) * sizeof(float));
  ir::for_each_index(shape, [&](const Shape& at) {
    plait::store(&bytes[((at[0] * shape[1]) + at[1]) * sizeof(float)], DataType::fp32,
                 {at[1] <= at[0] ? HUGE_VAL : -HUGE_VAL});
  });
  return graph_.add_constant({DataType::fp32, shape}, std::move(bytes));
}

ir::TensorId AttentionTiles::by_heads(ir::TensorId stored) {
  ir::Form form = build_.form(stored);
  std::swap(form.shape[1], form.shape[2]);
  return add_alias(graph_, form, transposed_layout(graph_, stored, {0, 2, 1, 3}));
}

void AttentionTiles::give_by_heads(ir::TensorId result, ir::TensorId stored) {
  const DataType type = graph_.type_of(result);
  if (graph_.type_of(stored) != type) stored = build_.cast(stored, type);
  build_.give(result,
              build_.add({.kind = ir::Kind::transpose, .inputs = {stored}, .axes = {0, 2, 1, 3}}));
}

void AttentionTiles::begin_block(const Size& batch, const Size& key_head, const Size& block) {
  batch_ = batch_of_rows_ = batch;
  key_head_ = key_head;
  first_token_ = blocks() == 1 ? 0 : block * tokens_;
  valid_tokens_ = blocks() * tokens_ == call_.queries || tokens_ == 1
                      ? tokens_
                      : Size::min(call_.queries - first_token_, tokens_);
  seen_.end = call_.diagonal
                  ? ir::clamp(first_token_ + valid_tokens_ + *call_.diagonal, 0, call_.keys)
                  : call_.keys;
  if (type_ != DataType::fp32) {
    queries_ = load_rows(inputs_[0], type_);
    return;
  }
  // There are fewer queries than scores, but in 16 bits the scale would round them again.
  queries_ = new_rows(type_, call_.width);
  build_.append({.inputs = {fetch(window_of_rows(inputs_[0]), type_), number(call_.scale)},
                 .outputs = {split_rows(queries_)},
                 .function = Elementwise::mul});
}

void AttentionTiles::take_part(const Size& part, const Size& parts) {
  const Size length = ir::count_steps(call_.keys, parts);
  const Size end = seen_.end - (part * length);
  seen_ = {Size::max(end - length, 0), Size::max(end, 0)};
  batch_of_rows_ = (batch_ * parts) + part;
}

Size AttentionTiles::chunks() const {
  if (ir::at_least(chunk_keys_, call_.keys)) return 1;
  return ir::count_steps(seen_.end - seen_.first, chunk_keys_);
}

AttentionTiles::Chunk AttentionTiles::chunk(const Size& index) const {
  if (chunks() == 1) return seen_;
  const Size end = seen_.end - (index * chunk_keys_);
  return {Size::max(end - chunk_keys_, seen_.first), end};
}

ir::TensorId AttentionTiles::window_of_keys(ir::TensorId x, const Chunk& chunk) {
  const Size width = build_.form(x).shape[3];
  return graph_.add_window(x, {{batch_, key_head_, chunk.first, 0},
                               {1, 1, chunk_keys_, width},
                               {1, 1, chunk.end - chunk.first, width}});
}

ir::TensorId AttentionTiles::window_of_rows(ir::TensorId x, const Size& batch, const Size& columns,
                                            const Chunk& valid) {
  ir::Box box{{batch, key_head_ * call_.group, first_token_, valid.first},
              {1, call_.group, tokens_, columns},
              {1, call_.group, valid_tokens_, valid.end - valid.first}};
  for (std::size_t axis = 0; const Size& extent : build_.form(x).shape) {
    if (extent == 1) {
      box.offset[axis] = 0;
      box.shape[axis] = box.valid[axis] = 1;
    }
    ++axis;
  }
  return graph_.add_window(x, box);
}

ir::TensorId AttentionTiles::window_of_rows(ir::TensorId x) {
  const Size columns = build_.form(x).shape[3];
  return window_of_rows(x, batch_of_rows_, columns, {0, columns});
}

// A token's heads are neighbours, so that the valid rows have no gaps.
ir::TensorId AttentionTiles::new_rows(DataType type, const Size& columns) {
  return build_.tile(ir::Form{
      type, {1, 1, tokens_ * call_.group, columns}, {1, 1, valid_tokens_ * call_.group, columns}}
                         .simplify());
}

ir::TensorId AttentionTiles::split_rows(ir::TensorId tile) {
  const ir::Form form = build_.form(tile);
  if (call_.group == 1 || form.shape.empty()) return tile;
  const Size& columns = form.shape[3];
  return add_alias(graph_,
                   ir::Form{form.type,
                            {1, call_.group, tokens_, columns},
                            {1, call_.group, valid_tokens_, form.extent(3)}}
                       .simplify(),
                   {graph_.root_of(tile), 0, {0, columns, call_.group * columns, 1}});
}

ir::TensorId AttentionTiles::load_rows(ir::TensorId x, DataType type) {
  const ir::TensorId tile = new_rows(type, build_.form(x).shape[3]);
  build_.append({.kind = ir::Kind::view,
                 .inputs = {window_of_rows(x)},
                 .outputs = {split_rows(tile)},
                 .offset = Sizes(4)});
  return tile;
}

void AttentionTiles::store_rows(ir::TensorId x, ir::TensorId tile) {
  build_.store(window_of_rows(x), split_rows(tile));
}

void AttentionTiles::store_rows(ir::TensorId x, Elementwise function, ir::TensorId first,
                                ir::TensorId second) {
  store(window_of_rows(x), function, split_rows(first), split_rows(second));
}

void AttentionTiles::store(ir::TensorId window, Elementwise function, ir::TensorId first,
                           ir::TensorId second) {
  if (!build_.is_for_host() || graph_.type_of(window) != DataType::fp32)
    return build_.store(window, build_.map(function, {first, second}));
  build_.append({.inputs = {first, second}, .outputs = {window}, .function = function});
}

ir::TensorId AttentionTiles::fetch(ir::TensorId x, DataType type) {
  ir::Form form = build_.form(x);
  if (std::exchange(form.type, type) == type && build_.is_for_host()) return x;
  if (is_in_core(graph_.space_of(x))) return build_.cast(x, type);
  return build_.add({.kind = ir::Kind::view, .inputs = {x}, .offset = Sizes(form.shape.size())},
                    form);
}

ir::TensorId AttentionTiles::product(ir::TensorId left, ir::TensorId right,
                                     std::array<bool, 2> transposed) {
  // A CPU widens 16-bit keys and values as it reads them.
  const bool stays = build_.is_for_host() && type_ == DataType::fp32;
  const ir::Operation multiply{.kind = ir::Kind::multiply,
                               .inputs = {fetch(left, type_), stays ? right : fetch(right, type_)},
                               .transposed = transposed};
  return fetch(build_.add(multiply, ir::Form{DataType::fp32}), DataType::fp32);
}

ir::TensorId AttentionTiles::scores(const Size& index) {
  const auto [first, end] = chunk(index);
  const ir::TensorId scores =
      product(queries_, window_of_keys(inputs_[1], {first, end}), {false, true});
  if (type_ != DataType::fp32) update(scores, Elementwise::mul, number(call_.scale));
  if (bias_) {
    update(split_rows(scores), Elementwise::add,
           fetch(window_of_rows(*bias_, batch_, chunk_keys_, {first, end}), DataType::fp32));
  }
  if (triangle_ && !ir::at_least(index, 1)) hide_beyond_diagonal(scores, index);
  return scores;
}

void AttentionTiles::hide_beyond_diagonal(ir::TensorId scores, const Size& index) {
  const Size corner = first_token_ + *call_.diagonal;
  const Size first = ir::clamp(corner, 0, seen_.end);
  const Size count = seen_.end - first;
  const Size columns = Size::min(tokens_, chunk_keys_);
  build_.when(Size::min(Size::min(count, valid_tokens_ - 1), 1 - index), [&] {
    const ir::TensorId limits =
        graph_.add_window(*triangle_, {{0, ir::clamp(-corner, 0, most_causal_tokens - 1)},
                                       {tokens_, columns},
                                       {valid_tokens_, count}});
    update(graph_.add_window(split_rows(scores), {{0, 0, 0, first - chunk(0).first},
                                                  {1, call_.group, tokens_, columns},
                                                  {1, call_.group, valid_tokens_, count}}),
           Elementwise::min, fetch(limits, DataType::fp32));
  });
}

void AttentionTiles::exponentiate(ir::TensorId scores, ir::TensorId shift) {
  build_.append({.inputs = {build_.map(Elementwise::sub, {scores, shift})},
                 .outputs = {scores},
                 .function = Elementwise::exp});
}

void AttentionTiles::update(ir::TensorId tile, Elementwise function, ir::TensorId other) {
  build_.append({.inputs = {tile, other}, .outputs = {tile}, .function = function});
}

ir::TensorId AttentionTiles::number(double value) {
  return graph_.add_filled({DataType::fp32}, {value});
}

}  // namespace plait::operators
