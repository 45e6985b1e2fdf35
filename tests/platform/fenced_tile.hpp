#pragma once

// Operands for the tile kernels that show a stray read or write.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <vector>

#include "interfaces/collective/vocabulary.hpp"
#include "platform/devices/cpu/kernels/tiles/matrix.hpp"

namespace plait {

using Random = std::mt19937_64;

/// The first four can be written.
enum class Order { dense, padded, column_major, scattered, one_row, one_column, one_element };

inline Order any_input_order(Random& random) { return static_cast<Order>(random() % 7); }
inline Order any_output_order(Random& random) { return static_cast<Order>(random() % 4); }

inline std::vector<DataType> all_types() {
  std::vector<DataType> types(type_traits.size());
  for (std::size_t i = 0; i < types.size(); ++i) types[i] = static_cast<DataType>(i);
  return types;
}

/// A matrix that touches a forbidden page at one end, and has canaries at the other and in its
/// gaps. It starts as random bits.
class FencedTile {
 public:
  FencedTile(DataType type, std::int64_t rows, std::int64_t columns, Order order, Random& random)
      : rows_(rows), columns_(columns) {
    const std::array<std::array<std::int64_t, 2>, 7> strides{{{columns, 1},
                                                              {columns + 3, 1},
                                                              {1, rows + 1},
                                                              {2 * columns + 1, 2},
                                                              {0, 1},
                                                              {1, 0},
                                                              {0, 0}}};
    const auto [down, across] = strides.at(static_cast<std::size_t>(order));
    const std::int64_t span =
        rows * columns == 0 ? 0 : (rows - 1) * down + (columns - 1) * across + 1;
    open_bytes_ = divide_up(span * bytes_of(type) + 1, page_) * page_;
    mapping_ = static_cast<std::byte*>(
        mmap(nullptr, open_bytes_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(open(), open_bytes_, PROT_READ | PROT_WRITE);
    std::memset(open(), canary, open_bytes_);
    matrix = {open() + (random() % 2 == 0 ? 0 : open_bytes_ - span * bytes_of(type)), down, across,
              type};
    for_each([&](std::byte* element) {
      const std::uint64_t bits = random();
      std::memcpy(element, &bits, size_of(type));
    });
  }
  FencedTile(const FencedTile&) = delete;
  FencedTile& operator=(const FencedTile&) = delete;
  ~FencedTile() { munmap(mapping_, open_bytes_ + 2 * page_); }

  [[nodiscard]] std::byte* address(std::int64_t row, std::int64_t column) const {
    return matrix.data +
           (row * matrix.row_stride + column * matrix.column_stride) * bytes_of(matrix.type);
  }
  [[nodiscard]] Number at(std::int64_t row, std::int64_t column) const {
    return load(address(row, column), matrix.type);
  }

  /// Row by row.
  [[nodiscard]] std::vector<Number> numbers() const {
    std::vector<Number> all;
    for_each([&](const std::byte* element) { all.push_back(load(element, matrix.type)); });
    return all;
  }

  template <class Source>
  void fill(Source next) {
    for_each([&](std::byte* element) { store(element, matrix.type, next()); });
  }

  /// Erases the elements, and tells whether everything around them is untouched.
  bool erase_and_check_canaries() {
    for_each([&](std::byte* element) { std::memset(element, canary, size_of(matrix.type)); });
    return *open() == std::byte{canary} && std::memcmp(open(), open() + 1, open_bytes_ - 1) == 0;
  }

  Matrix matrix;

 private:
  static constexpr int canary = 0xA5;

  [[nodiscard]] std::byte* open() const { return mapping_ + page_; }

  template <class Visitor>
  void for_each(Visitor visitor) const {
    for (std::int64_t row = 0; row < rows_; ++row) {
      for (std::int64_t column = 0; column < columns_; ++column) visitor(address(row, column));
    }
  }

  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t page_ = sysconf(_SC_PAGESIZE);
  std::int64_t open_bytes_ = 0;
  std::byte* mapping_ = nullptr;
};

}  // namespace plait
