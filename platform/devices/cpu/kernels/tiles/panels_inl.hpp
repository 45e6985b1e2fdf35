// The loop that packs the right operand of a product.

// Included once for each Highway target.
#if defined(PLAIT_TILES_PANELS) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_TILES_PANELS
#undef PLAIT_TILES_PANELS
#else
#define PLAIT_TILES_PANELS
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "platform/devices/cpu/kernels/tiles/lanes_inl.hpp"
#include "platform/devices/cpu/tile_kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::HWY_NAMESPACE {

/// Words that each hold `Count` elements, of `Bits` each, from one column.
template <class From, int Bits, int Count = 32 / Bits>
HWY_INLINE Words interleave(const typename From::Element* from, std::int64_t row_stride) {
  if constexpr (Count == 1) {
    return From::load(from);
  } else {
    const Words low = From::load(from) & hn::Set(WordTag(), (1U << Bits) - 1);
    return low |
           hn::ShiftLeft<Bits>(interleave<From, Bits, Count - 1>(from + row_stride, row_stride));
  }
}

/// A `PanelLoop`. It reads a few rows side by side: one at a time would scatter single lines over
/// all the panels, and all at once would be more streams than the CPU prefetches.
template <class From, int Bits>
void fill_panels(const TileCall& call, std::int64_t panel_columns, std::uint32_t flip) {
  constexpr std::int64_t group = 32 / Bits;
  constexpr std::int64_t band = 8 / group;
  const auto* input = reinterpret_cast<const typename From::Element*>(call.inputs[0].data);
  auto* output = reinterpret_cast<std::uint32_t*>(call.output.data);
  const std::int64_t stride = call.inputs[0].row_stride;
  const std::int64_t panel_stride = call.output.row_stride;
  const std::int64_t panels = call.columns / panel_columns;
  const Words flips = hn::Set(WordTag(), flip);
  for (std::int64_t first = 0; first < call.rows; first += band) {
    const std::int64_t rows = std::min(band, call.rows - first);
    for (std::int64_t panel = 0; panel < panels; ++panel) {
      const auto* from = input + first * group * stride + panel * panel_columns;
      std::uint32_t* to = output + panel * panel_stride + first * panel_columns;
      for (std::int64_t column = 0; column < panel_columns; column += lanes) {
        for (std::int64_t row = 0; row < rows; ++row) {
          const Words words = interleave<From, Bits>(from + row * group * stride + column, stride);
          WordLanes::store(words ^ flips, to + row * panel_columns + column);
        }
      }
    }
  }
}

}  // namespace plait::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
