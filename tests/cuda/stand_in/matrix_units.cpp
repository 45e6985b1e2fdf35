// cp.async, ldmatrix, mma and wgmma, with the layouts of NVIDIA's PTX manual. In them, a lane's
// *group* is its number divided by 4, and its *pair* the remainder.

#include <algorithm>
#include <bit>
#include <cstring>

#include "tests/cuda/stand_in/block.hpp"
#include "tests/cuda/stand_in/regions.hpp"

namespace plait::stand_in {
namespace {

constexpr int depth = 16;
constexpr unsigned whole_warp = ~0U;

template <int columns>
using Matrix = std::array<std::array<float, columns>, depth>;
using Fragment = std::array<unsigned, 4>;

struct Copy {
  void* shared;
  const void* global;
  int bytes;
};

struct Load {
  unsigned* into;
  const std::uint16_t* row;
  bool is_transposed;
};

struct Product {
  float* sums;
  Fragment left;
  bool is_bf16;
  bool adds = true;
  std::array<unsigned, 2> right = {};
  const char* lines = nullptr;
  bool lines_are_depths = false;
};

struct Units {
  std::vector<Copy> copies;
  std::vector<Product> products;
  bool has_fenced_registers = false;
};

Units& units() { return lasting<std::array<Units, most_block_threads>>()[place.thread.x]; }

template <class Request>
Request& of_lane(const Requests& requests, int lane) {
  require(requests[lane] != nullptr, illegal_instruction, "a matrix instruction lacks a lane");
  return *static_cast<Request*>(requests[lane]);
}

float widen(unsigned bits, bool is_bf16) {
  return is_bf16 ? std::bit_cast<float>(bits << 16U) : widen_half(bits);
}

Matrix<depth> gather_left(const Requests& requests) {
  Matrix<depth> left;
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto& product = of_lane<Product>(requests, lane);
    for (int i = 0; i < 8; ++i) {
      left[(lane / 4) + (i / 2 % 2 * 8)][(lane % 4 * 2) + (i % 2) + (i / 4 * 8)] =
          widen(product.left[i / 2] >> (i % 2 * 16), product.is_bf16);
    }
  }
  return left;
}

template <int columns>
void add_product(const Requests& requests, const Matrix<columns>& right) {
  const Matrix<depth> left = gather_left(requests);
  Matrix<columns> result{};
  for (int row = 0; row < depth; ++row) {
    for (int k = 0; k < depth; ++k) {
      for (int column = 0; column < columns; ++column)
        result[row][column] += left[row][k] * right[k][column];
    }
  }
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto& product = of_lane<Product>(requests, lane);
    for (int i = 0; i < columns / 2; ++i) {
      product.sums[i] =
          (product.adds ? product.sums[i] : 0) +
          result[(lane / 4) + (i / 2 % 2 * 8)][(lane % 4 * 2) + (i % 2) + (i / 4 * 8)];
    }
  }
}

void settle_load(const Requests& requests) {
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto& load = of_lane<Load>(requests, lane);
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto element = [&](int along) -> unsigned {
        const int row = load.is_transposed ? along : lane / 4;
        const int column = load.is_transposed ? lane / 4 : along;
        return of_lane<Load>(requests, (8 * matrix) + row).row[column];
      };
      load.into[matrix] = element(lane % 4 * 2) | element((lane % 4 * 2) + 1) << 16U;
    }
  }
}

void settle_warp_product(const Requests& requests) {
  Matrix<8> right;
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto& product = of_lane<Product>(requests, lane);
    for (int i = 0; i < 4; ++i) {
      right[(lane % 4 * 2) + (i % 2) + (i / 2 * 8)][lane / 4] =
          widen(product.right[i / 2] >> (i % 2 * 16), product.is_bf16);
    }
  }
  add_product<8>(requests, right);
}

const char* swizzled(const char* at) {
  const auto offset = static_cast<std::size_t>(at - place.shared);
  return place.shared + (offset ^ (offset >> 3U & 0x70U));
}

/// Where the 128 chunks of 16 bytes of a group's right operand lie.
const char* chunk_of(const Product& product, int chunk) {
  const int in_a_line = product.lines_are_depths ? 8 : 2;
  return swizzled(product.lines + (chunk / in_a_line * 128) + (chunk % in_a_line * 16));
}

void settle_group_product(const Requests& requests) {
  const auto& product = of_lane<Product>(requests, 0);
  for (int lane = 1; lane < warp_size; ++lane) {
    require(of_lane<Product>(requests, lane).lines == product.lines, illegal_instruction,
            "the lanes of a group's product differ in their right operand");
  }
  Matrix<64> right;
  for (int i = 0; i < depth * 64; ++i) {
    const auto* chunk = reinterpret_cast<const std::uint16_t*>(chunk_of(product, i / 8));
    (product.lines_are_depths ? right[i / 64][i % 64] : right[i % depth][i / depth]) =
        widen(chunk[i % 8], product.is_bf16);
  }
  add_product<64>(requests, right);
}

}  // namespace

void reset_units_of_thread() {
  Units& own = units();
  own.copies.clear();
  own.products.clear();
  own.has_fenced_registers = false;
}

void begin_copy(void* shared, const void* global, int bytes) {
  if (bytes < 0 || bytes > 16) fault(illegal_instruction, "cp.async takes 0 to 16 bytes");
  check_shared(shared, 16, 16, true);
  if (bytes > 0) check_global(global, bytes, 16);
  std::memset(shared, poison, 16);
  units().copies.push_back({shared, global, bytes});
}

void end_copies() {
  for (const Copy& copy : units().copies) {
    check_shared(copy.shared, 16, 16, true);
    std::memset(copy.shared, 0, 16);
    if (copy.bytes > 0) std::memcpy(copy.shared, copy.global, copy.bytes);
  }
  units().copies.clear();
}

void load_matrices(unsigned* into, const void* row, bool is_transposed) {
  check_shared(row, 16, 16, false);
  Load load{into, static_cast<const std::uint16_t*>(row), is_transposed};
  meet_lanes(whole_warp, &load, settle_load);
}

void add_warp_product(float* sums, const unsigned* left, unsigned right_low, unsigned right_high,
                      bool is_bf16) {
  Product product{
      sums, {left[0], left[1], left[2], left[3]}, is_bf16, true, {right_low, right_high}};
  meet_lanes(whole_warp, &product, settle_warp_product);
}

void fence_group_registers() { units().has_fenced_registers = true; }

void begin_group_product(float* sums, const unsigned* left, const char* right, bool adds,
                         bool is_bf16, bool lines_are_depths) {
  if (place.block_size.x % 128 != 0) fault(illegal_instruction, "wgmma needs groups of four warps");
  if (!units().has_fenced_registers) fault(illegal_instruction, "wgmma.fence must come first");
  // The descriptor has no base offset, so the lines must begin where the swizzle's pattern does.
  if ((right - place.shared) % 1024 > (lines_are_depths ? 0 : 96))
    fault(misaligned_address, "wgmma's right operand is not at the start of eight lines");
  const Product product{
      sums, {left[0], left[1], left[2], left[3]}, is_bf16, adds, {}, right, lines_are_depths};
  const char* chunk = chunk_of(product, static_cast<int>(place.thread.x % 128));
  check_shared(chunk, 16, 16, false);
  if (!is_fenced(chunk))
    fault(illegal_instruction, "wgmma reads what was written with no fence.proxy.async after it");
  units().products.push_back(product);
}

void end_group_products() {
  Units& own = units();
  for (Product& product : own.products) {
    check_shared(chunk_of(product, static_cast<int>(place.thread.x % 128)), 16, 16, false);
    meet_lanes(whole_warp, &product, settle_group_product);
  }
  own.products.clear();
  own.has_fenced_registers = false;
}

}  // namespace plait::stand_in
