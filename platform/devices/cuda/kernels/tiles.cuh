#pragma once

// Tiles in a block's registers. A tile is a matrix: its last axis is the columns, and all others
// are its rows. A thread has some of the rows, and in each some *packs* of neighbouring elements.
// A tile with one row, or one column, is held by all threads that share the rest.

#include "numbers.cuh"

#define PLAIT_EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); ++index)

constexpr int divide_up(int a, int b) { return (a + b - 1) / b; }

/// `lanes` threads share a row. The matrix units want 4, with packs of 2, and give a warp 16 rows.
template <int all_threads, int row_lanes, int pack_width, bool has_matrix_units>
struct Layout {
  static constexpr int threads = all_threads;
  static constexpr int lanes = row_lanes;
  static constexpr int width = pack_width;
  static constexpr int rows_at_once = threads / lanes * (has_matrix_units ? 2 : 1);

  static constexpr int rows_for(int rows) {
    return divide_up(rows, rows_at_once) * (has_matrix_units ? 2 : 1);
  }
  static int row(int i) {
    if (!has_matrix_units) return i * rows_at_once + int(threadIdx.x / lanes);
    return i / 2 * rows_at_once + i % 2 * 8 + int(threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4);
  }
  static int column(int j) { return (j * lanes + int(threadIdx.x % lanes)) * width; }
};

template <class T, int width, bool is_in_pairs = is_half<T> && (width > 1)>
struct alignas(sizeof(T) * width < 16 ? sizeof(T) * width : 16) Pack {
  T elements[width];

  T get(int v) const { return elements[v]; }
  void set(int v, T x) { elements[v] = x; }
  Wide<T> wide(int v) const { return widen(elements[v]); }
  void round(const Wide<T> (&values)[width]) {
    PLAIT_EACH(v, width) elements[v] = narrow<T>(values[v]);
  }
};

/// Two 16-bit floats share a register, and are rounded together.
template <class T, int width>
struct alignas(2 * width) Pack<T, width, true> {
  uint32 pairs[width / 2];

  T get(int v) const { return {uint16(pairs[v / 2] >> v % 2 * 16)}; }
  void set(int v, T x) {
    pairs[v / 2] = (pairs[v / 2] & 0xffff0000 >> v % 2 * 16) | uint32(x.bits) << v % 2 * 16;
  }
  float wide(int v) const {
    return is_same<T, bf16> && v % 2 == 1 ? __uint_as_float(pairs[v / 2] & 0xffff0000)
                                          : widen(get(v));
  }
  void round(const float (&values)[width]) {
    PLAIT_EACH(p, width / 2) pairs[p] = narrow_pair<T>(values[2 * p], values[2 * p + 1]);
  }
};

template <class L, class T, int all_rows, int all_columns>
struct Tile {
  using Threads = L;
  using Element = T;
  static constexpr int columns = all_columns;
  static constexpr int width = all_columns == 1 ? 1 : L::width;
  static constexpr int rows = all_rows == 1 ? 1 : L::rows_for(all_rows);
  static constexpr int packs = divide_up(all_columns, L::lanes* width);
  using Part = Pack<T, width>;

  Part at[rows][packs];

  static int row(int i) { return all_rows == 1 ? 0 : L::row(i); }
  static int column(int j) { return all_columns == 1 ? 0 : L::column(j); }
  static bool has_row(int i) { return all_rows % L::rows_at_once == 0 || row(i) < all_rows; }
  /// Whether a pack's element is among the first `count` of its row.
  static bool has_column(int j, int v, int count) {
    return (all_columns % (L::lanes * width) == 0 && count == all_columns) || column(j) + v < count;
  }
  /// Of the threads that hold the same elements, only one stores them.
  static bool is_first_holder() {
    return (all_rows != 1 || threadIdx.x < L::lanes) &&
           (all_columns != 1 || threadIdx.x % L::lanes == 0);
  }

  /// It broadcasts.
  Wide<T> operator()(int i, int j, int v) const {
    return at[all_rows == 1 ? 0 : i][all_columns == 1 ? 0 : j].wide(all_columns == 1 ? 0 : v);
  }
};

/// One of a tile's rows in memory.
template <class T>
struct Row {
  T* data;
  bool is_valid;
};

template <class X, class Value>
inline void fill(X& tile, Value value) {
  PLAIT_EACH(i, X::rows) PLAIT_EACH(j, X::packs) {
    Wide<typename X::Element> values[X::width];
    PLAIT_EACH(v, X::width) values[v] = value(i, j, v);
    tile.at[i][j].round(values);
  }
}

/// Takes only the valid elements.
template <class X, class IsValid>
inline void merge(X& tile, const X& from, IsValid is_valid, int columns) {
  PLAIT_EACH(i, X::rows) {
    if (!is_valid(X::row(i))) continue;
    PLAIT_EACH(j, X::packs) PLAIT_EACH(v, X::width) {
      if (columns == X::columns || X::column(j) + v < columns)
        tile.at[i][j].set(v, from.at[i][j].get(v));
    }
  }
}

template <class X, class T>
inline bool has_whole_packs(const T* data, int columns) {
  return columns % X::width == 0 && reinterpret_cast<uint64>(data) % alignof(typename X::Part) == 0;
}

template <class Part, int width, class T>
inline Part load_elements(const T* from, Index stride, int count) {
  Part pack{};
  PLAIT_EACH(v, width) if (v < count) pack.set(v, from[v * stride]);
  return pack;
}

template <int width, class Part, class T>
inline void store_elements(const Part& pack, T* to, Index stride, int count) {
  PLAIT_EACH(v, width) if (v < count) to[v * stride] = pack.get(v);
}

/// What is not valid becomes 0.
template <bool has_no_gaps, class X, class RowAt>
inline void load(X& tile, RowAt row_at, Index stride, int columns) {
  using Part = typename X::Part;
  PLAIT_EACH(i, X::rows) {
    const auto row = row_at(X::row(i));
    const bool is_valid = row.is_valid && X::has_row(i);
    if (has_no_gaps && X::width > 1 && has_whole_packs<X>(row.data, columns)) {
      PLAIT_EACH(j, X::packs) {
        tile.at[i][j] = Part{};
        if (is_valid && X::has_column(j, 0, columns))
          tile.at[i][j] = *reinterpret_cast<const Part*>(row.data + X::column(j));
      }
    } else {
      PLAIT_EACH(j, X::packs) {
        tile.at[i][j] = load_elements<Part, X::width>(row.data + X::column(j) * stride, stride,
                                                      is_valid ? columns - X::column(j) : 0);
      }
    }
  }
}

template <bool has_no_gaps, class X, class RowAt>
inline void store(const X& tile, RowAt row_at, Index stride, int columns) {
  PLAIT_EACH(i, X::rows) {
    const auto row = row_at(X::row(i));
    if (!row.is_valid || !X::has_row(i) || !X::is_first_holder()) continue;
    if (has_no_gaps && X::width > 1 && has_whole_packs<X>(row.data, columns)) {
      PLAIT_EACH(j, X::packs) {
        if (X::has_column(j, 0, columns))
          *reinterpret_cast<typename X::Part*>(row.data + X::column(j)) = tile.at[i][j];
      }
    } else {
      PLAIT_EACH(j, X::packs) {
        store_elements<X::width>(tile.at[i][j], row.data + X::column(j) * stride, stride,
                                 columns - X::column(j));
      }
    }
  }
}

template <class X, class RowAt>
inline void store_adding(const X& tile, RowAt row_at, Index stride, int columns) {
  PLAIT_EACH(i, X::rows) {
    const auto row = row_at(X::row(i));
    if (!row.is_valid || !X::has_row(i) || !X::is_first_holder()) continue;
    PLAIT_EACH(j, X::packs) PLAIT_EACH(v, X::width) {
      if (X::has_column(j, v, columns))
        add_atomically(row.data + (X::column(j) + v) * stride, tile(i, j, v));
    }
  }
}

/// Among `lanes` neighbours in a warp. All get the same bits.
template <int lanes, class T, class Combine>
inline T fold_lanes(T x, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < lanes; distance *= 2) x = combine(x, shuffle_xor(x, distance));
  return x;
}

/// Folds the first `columns` of each row. If warps share a row, `exchange` is shared memory with a
/// place for each warp and each of a thread's rows.
template <class Y, class X, class T, class Combine>
inline void fold_rows(Y& result, const X& tile, int columns, T identity, Combine combine,
                      char* exchange) {
  constexpr int lanes = X::columns == 1 ? 1 : X::Threads::lanes;
  T totals[X::rows];
  const auto fold_own = [&](int count) {
    PLAIT_EACH(i, X::rows) {
      T parts[X::width];
      PLAIT_EACH(j, X::packs) PLAIT_EACH(v, X::width) {
        const T x = X::has_column(j, v, count) ? tile(i, j, v) : identity;
        parts[v] = j == 0 ? x : combine(parts[v], x);
      }
      totals[i] = identity;
      PLAIT_EACH(v, X::width) totals[i] = combine(totals[i], parts[v]);
    }
  };
  if (columns == X::columns) {
    fold_own(X::columns);
  } else {
    fold_own(columns);
  }
  PLAIT_EACH(i, X::rows) totals[i] = fold_lanes<(lanes < 32 ? lanes : 32)>(totals[i], combine);
  if constexpr (lanes > 32) {
    constexpr int sharers = lanes / 32;
    const int warp = threadIdx.x / 32;
    T* places = reinterpret_cast<T*>(exchange);
    __syncthreads();
    PLAIT_EACH(i, X::rows) if (threadIdx.x % 32 == 0) places[warp * X::rows + i] = totals[i];
    __syncthreads();
    const int partner = warp / sharers * sharers + threadIdx.x % sharers;
    PLAIT_EACH(i, X::rows) totals[i] = fold_lanes<sharers>(places[partner * X::rows + i], combine);
  }
  fill(result, [&](int i, int, int) { return totals[i]; });
}
