#pragma once

// Products of tiles. The matrix units read 16-bit operands from *panels* in shared memory: each
// has 64 elements of every line, with a line's eight pieces in an order that spreads the banks.

#include "tiles.cuh"

/// `sums += left right` with a thread's own multiplies. Each row of the sums has its own `left`,
/// which is a row, and its own `right`, which is a matrix.
template <class X, class LeftAt, class RightAt>
inline void multiply_plainly(X& sums, Index depth, LeftAt left_at, Index left_stride,
                             RightAt right_at, Index depth_stride, Index column_stride,
                             int columns) {
  using Sum = typename X::Element;
  // What is not valid reads the first row or column, so that the loop has no branch.
  int rows[X::rows];
  PLAIT_EACH(i, X::rows) rows[i] = X::has_row(i) && left_at(X::row(i)).is_valid ? X::row(i) : 0;
#pragma unroll 2
  for (Index k = 0; k < depth; ++k) {
    PLAIT_EACH(i, X::rows) {
      const Sum a = widen(left_at(rows[i]).data[k * left_stride]);
      const auto* right = right_at(rows[i]).data + k * depth_stride;
      PLAIT_EACH(j, X::packs) PLAIT_EACH(v, X::width) {
        const int column = X::has_column(j, v, columns) ? X::column(j) + v : 0;
        const Sum b = widen(right[column * column_stride]);
        sums.at[i][j].set(v, op::multiply_add(a, b, sums(i, j, v)));
      }
    }
  }
}

/// `lines` is a multiple of 8, and `length` of 64.
template <int lines, int length>
struct Panels {
  char* data;

  /// With no regard to the order of a line's pieces.
  static constexpr int offset(int line, int element) {
    return element / 64 * lines * 128 + line * 128 + element % 64 * 2;
  }
  char* at(unsigned line, unsigned element) const {
    return data + element / 64 * lines * 128 + line * 128 + (element % 64 * 2 ^ line % 8 * 16);
  }
};

/// Copies a matrix, with zeros for what is not valid. From global memory, it may take until
/// `await_panels`.
template <int threads, bool is_global, int lines, int length, class T>
inline void stage(Panels<lines, length> to, const T* from, Index line_stride, Index stride,
                  int valid_lines, int valid_length) {
  constexpr int pieces = length / 8;
  if (is_global && stride == 1 && line_stride % 8 == 0 &&
      reinterpret_cast<uint64>(from) % 16 == 0) {
    constexpr bool is_even = threads % (8 * pieces) == 0;
    const unsigned first_line = threadIdx.x / pieces;
    const unsigned first_element = threadIdx.x % pieces * 8;
    const T* first = from + first_line * line_stride + first_element;
    PLAIT_EACH(n, divide_up(lines * pieces, threads)) {
      const int further = n * (threads / pieces);
      const int line = is_even ? first_line + further : (threadIdx.x + n * threads) / pieces;
      const int element = is_even ? first_element : (threadIdx.x + n * threads) % pieces * 8;
      if (lines * pieces % threads != 0 && line >= lines) break;
      const int bytes = op::min(op::max(2 * (valid_length - element), 0), 16);
      copy_later(is_even ? to.at(first_line, element) + further * 128 : to.at(line, element),
                 is_even ? first + further * line_stride : from + line * line_stride + element,
                 line < valid_lines ? bytes : 0);
    }
    return;
  }
#pragma unroll 1
  for (int at = threadIdx.x; at < lines * length; at += threads) {
    const int line = at / length;
    const int element = at % length;
    *reinterpret_cast<T*>(to.at(line, element)) = line < valid_lines && element < valid_length
                                                      ? from[line * line_stride + element * stride]
                                                      : T{};
  }
}

inline void await_panels() {
  await_copies();
#if __CUDA_ARCH__ == 900
  publish_to_groups();
#endif
  __syncthreads();
}

/// Whether a matrix that begins at `first` lies among so many elements.
inline bool lies_within(Index elements, Index first, Index lines, Index line_stride, Index length,
                        Index stride) {
  const Index down = (lines - 1) * line_stride;
  const Index across = (length - 1) * stride;
  return lines == 0 || length == 0 ||
         (first >= -op::min(down, 0LL) - op::min(across, 0LL) &&
          first < elements - op::max(down, 0LL) - op::max(across, 0LL));
}

template <bool lines_are_depths, class X, int lines, int length>
inline void load_left(X& left, Panels<lines, length> from) {
  const int down = threadIdx.x / 8 % 2 * 8;
  const int across = threadIdx.x / 16 % 2 * 8;
  const int line = threadIdx.x % 8;
  PLAIT_EACH(i, X::rows / 2) PLAIT_EACH(step, divide_up(X::packs, 2)) {
    const int row = i * X::Threads::rows_at_once + threadIdx.x / 32 * 16 + down;
    const int depth = step * 16 + across;
    unsigned fragments[4];
    load_fragments<lines_are_depths>(
        fragments, lines_are_depths ? from.at(depth + line, row) : from.at(row + line, depth));
    PLAIT_EACH(f, 4) {
      if (2 * step + f / 2 < X::packs)
        left.at[2 * i + f % 2][2 * step + f / 2].pairs[0] = fragments[f];
    }
  }
}

/// `sums = left right`, or with `adds`, `sums += left right`. `right` has zeros beyond `depth`.
template <bool lines_are_depths, bool adds, class Y, class X, int lines, int length>
inline void multiply_on_units(Y& sums, X left, int depth, Panels<lines, length> right) {
  constexpr bool is_bf16 = is_same<typename X::Element, bf16>;
  constexpr int steps = divide_up(X::packs, 2);
  constexpr int blocks = divide_up(Y::packs, 8);
  if (depth < 8 * X::packs) {
    PLAIT_EACH(i, X::rows) PLAIT_EACH(j, X::packs) {
      const int left_over = depth - X::column(j);
      left.at[i][j].pairs[0] &= left_over > 1 ? ~0U : left_over == 1 ? 0xffffU : 0U;
    }
  }
  PLAIT_EACH(i, Y::rows / 2) {
    unsigned fragments[steps][4];
    PLAIT_EACH(step, steps) PLAIT_EACH(f, 4) {
      const int j = 2 * step + f / 2;
      fragments[step][f] = j < X::packs ? left.at[2 * i + f % 2][j].pairs[0] : 0;
    }
    float own[32 * blocks];
    PLAIT_EACH(s, 32 * blocks) {
      own[s] = adds && s / 4 < Y::packs ? sums(2 * i + s / 2 % 2, s / 4, s % 2) : 0;
    }
#if __CUDA_ARCH__ == 900
    PLAIT_EACH(s, 32 * blocks) pin(own[s]);
    PLAIT_EACH(step, steps) PLAIT_EACH(f, 4) pin(fragments[step][f]);
    begin_group_products();
    PLAIT_EACH(step, steps) PLAIT_EACH(block, blocks) {
      multiply_in_group<is_bf16, lines_are_depths>(own + 32 * block, fragments[step], right.data,
                                                   lines_are_depths
                                                       ? right.offset(16 * step, 64 * block)
                                                       : right.offset(64 * block, 16 * step),
                                                   adds || step > 0);
    }
    await_group_products();
    PLAIT_EACH(s, 32 * blocks) pin(own[s]);
#else
    PLAIT_EACH(step, steps) PLAIT_EACH(pair, divide_up(Y::packs, 2)) {
      const int k = 16 * step + threadIdx.x / 8 % 2 * 8;
      const int column = 16 * pair + threadIdx.x / 16 % 2 * 8;
      const int line = threadIdx.x % 8;
      unsigned other[4];
      load_fragments<lines_are_depths>(
          other, lines_are_depths ? right.at(k + line, column) : right.at(column + line, k));
      multiply_in_warp<is_bf16>(own + 8 * pair, fragments[step], other[0], other[1]);
      multiply_in_warp<is_bf16>(own + 8 * pair + 4, fragments[step], other[2], other[3]);
    }
#endif
    PLAIT_EACH(s, 4 * Y::packs) sums.at[2 * i + s / 2 % 2][s / 4].set(s % 2, own[s]);
  }
}
