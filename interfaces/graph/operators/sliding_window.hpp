#pragma once

// What convolutions and poolings share. Their data is channels-last: [batch, height, width,
// channels], or [batch, width, channels], which counts as images of one row.
//
// A window has *taps*, a dilation apart, and moves by a stride. Each of its places gives a *pixel*
// of the result. One point of a kernel makes a *block* of pixels.

#include <array>
#include <functional>

#include "interfaces/graph/operator.hpp"

namespace plait::operators {

struct SlidingWindow {
  struct Axis {
    Size extent = 1;
    std::int64_t taps = 1;
    std::int64_t stride = 1;
    std::int64_t dilation = 1;
    std::int64_t before = 0;
    std::int64_t after = 0;

    /// Of the padded input, for so many pixels.
    [[nodiscard]] Size span(const Size& pixels) const {
      return ((pixels - 1) * stride) + ((taps - 1) * dilation) + 1;
    }
    [[nodiscard]] Size pixels() const { return ((extent + before + after - span(1)) / stride) + 1; }
  };

  /// Called with an index of the input, and the tap's row and column.
  using TapVisitor = std::function<void(const Shape&, std::int64_t, std::int64_t)>;

  /// These, and then stride, padding and dilation.
  static std::vector<Operator::Parameter> parameters(std::vector<Operator::Parameter> own);

  /// `taps` has one number, or one for each axis that the window slides along.
  SlidingWindow(ir::Form x, const Sizes& taps, const ir::Invocation& call);

  [[nodiscard]] std::int64_t taps() const { return axes[0].taps * axes[1].taps; }
  [[nodiscard]] bool is_padded() const;
  [[nodiscard]] ir::Form result(const Size& channels) const;

  /// For a reference: the taps of this pixel that lie in the input. The channel stays as it is.
  void for_each_tap(const Shape& pixel, const TapVisitor& visit) const;

  /// Has runs refuse an input that is smaller than the window.
  void require_room(ir::Builder& build) const;
  /// The shape of blocks that divide the result about evenly.
  [[nodiscard]] Sizes block(const Size& most_pixels, const Size& most_columns,
                            const Size& channels) const;
  /// The same for work that keeps the channels apart, and wants a block in the first-level cache.
  [[nodiscard]] Sizes block_of_channels() const;
  /// A tile with all that a block's windows cover of some images, and `padding` beyond their edges.
  ir::TensorId load(ir::Builder& build, ir::TensorId images, const ir::Box& block, DataType type,
                    double padding) const;
  /// What one tap sees of that tile, for each pixel of the block. It is no copy.
  ir::TensorId seen_by_tap(ir::Builder& build, ir::TensorId loaded, const ir::Box& block,
                           const Size& row, const Size& column) const;

  ir::Form input;
  std::array<Axis, 2> axes;
};

/// Refuses a tensor that is no channels-last data of floats.
void require_images(const ir::Form& x);

/// Calls `write` with the first input and the result of an operation, each with four axes.
void on_images(ir::Builder& build, const ir::Operation& operation,
               const std::function<void(ir::TensorId x, ir::TensorId y)>& write);

/// Appends a kernel with a point for each block of `whole`.
void for_each_block(ir::Builder& build, const ir::Form& whole, const Sizes& block,
                    const std::function<void(const ir::Box&)>& body);

/// The elements of a tensor that the operator has made, from its first, with other strides.
ir::TensorId restride(ir::Builder& build, ir::TensorId own, const Sizes& shape,
                      const Sizes& strides);

/// Writes a tile of sums into a block of `y`, after the bias, if any, and a relu, if asked for.
void store_sums(ir::Builder& build, ir::TensorId sums, std::optional<ir::TensorId> bias, bool relu,
                ir::TensorId y, const ir::Box& block);

/// The forms of an operation's inputs, in a lowering and in a reference.
std::vector<ir::Form> input_forms(const ir::Builder& build, const ir::Operation& operation);
std::vector<ir::Form> input_forms(const std::vector<ir::Array>& inputs);

/// Appends `sums = rows · panels`, for tiles and a window of a packed weight.
void multiply_by_panels(ir::Builder& build, ir::TensorId rows, ir::TensorId panels,
                        ir::TensorId sums);

}  // namespace plait::operators
