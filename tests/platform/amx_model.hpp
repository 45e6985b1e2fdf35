#pragma once

// The instructions of AMX as Intel's manual defines them, so that any CPU can test the kernels.
// Where the hardware would fault, this throws.

#include <bit>
#include <stdexcept>

#include "platform/devices/cpu/kernels/tiles/amx_kernels.hpp"

namespace plait {

class AmxModel {
 public:
  static const AmxKernels* find() { return &amx_kernels<AmxModel>; }
  /// How often a kernel has ended on this thread.
  static inline thread_local int releases = 0;

  /// It goes by the manual's bytes, and not by the fields.
  static void configure(const AmxConfiguration& configuration) {
    const auto bytes = std::bit_cast<std::array<std::uint8_t, 64>>(configuration);
    const auto are_zero = [&](int first, int end) {
      return std::count(bytes.data() + first, bytes.data() + end, 0) == end - first;
    };
    expect(bytes[0] == 1 && are_zero(1, 16) && are_zero(32, 48) && are_zero(56, 64));
    for (int i = 0; i < 8; ++i) {
      const Register& one = registers()[i] = {
          .rows = bytes[48 + i], .row_bytes = bytes[16 + (2 * i)] + (256 * bytes[17 + (2 * i)])};
      expect(one.rows <= 16 && one.row_bytes <= 64 && (one.rows == 0) == (one.row_bytes == 0));
    }
  }

  static void release() {
    registers() = {};
    ++releases;
  }

  template <int Number>
  static void zero() {
    configured(Number).data = {};
  }

  template <int Number>
  static void load(const std::byte* from, std::int64_t stride) {
    zero<Number>();
    Register& to = configured(Number);
    for (int row = 0; row < to.rows; ++row)
      std::memcpy(to.data[row].data(), from + (row * stride), to.row_bytes);
  }

  template <int Number>
  static void store(std::byte* to, std::int64_t stride) {
    const Register& from = configured(Number);
    for (int row = 0; row < from.rows; ++row)
      std::memcpy(to + (row * stride), from.data[row].data(), from.row_bytes);
  }

  template <int Sums, int Left, int Right>
  static void add_bf16() {
    add(Sums, Left, Right, [](std::uint32_t sum, std::uint32_t left, std::uint32_t right) {
      const auto real = [](std::uint32_t bits) { return std::bit_cast<float>(bits); };
      return std::bit_cast<std::uint32_t>(real(sum) + (real(left << 16U) * real(right << 16U)) +
                                          (real(left & 0xFFFF0000) * real(right & 0xFFFF0000)));
    });
  }

  template <int Sums, int Left, int Right>
  static void add_bytes() {
    add(Sums, Left, Right, [](std::uint32_t sum, std::uint32_t left, std::uint32_t right) {
      for (unsigned shift = 0; shift < 32; shift += 8)
        sum += static_cast<std::int8_t>(left >> shift) * static_cast<std::uint8_t>(right >> shift);
      return sum;
    });
  }

  template <auto Function>
  static void run(const AmxCall& call) {
    Function(call);
  }

 private:
  struct Register {
    int rows = 0;
    int row_bytes = 0;
    std::array<std::array<std::uint32_t, 16>, 16> data{};
  };

  static std::array<Register, 8>& registers() {
    static thread_local std::array<Register, 8> all;
    return all;
  }

  static void expect(bool holds) {
    if (!holds) throw std::logic_error("a CPU with AMX would fault here");
  }

  static Register& configured(int number) {
    Register& one = registers().at(number);
    expect(one.rows > 0 && one.row_bytes % 4 == 0);
    return one;
  }

  template <class AddWords>
  static void add(int sums, int left, int right, AddWords add_words) {
    Register& c = configured(sums);
    const Register& a = configured(left);
    const Register& b = configured(right);
    expect(sums != left && sums != right && left != right && c.rows == a.rows &&
           c.row_bytes == b.row_bytes && a.row_bytes / 4 == b.rows);
    for (int m = 0; m < c.rows; ++m) {
      for (int k = 0; k < b.rows; ++k) {
        for (int n = 0; n < c.row_bytes / 4; ++n)
          c.data[m][n] = add_words(c.data[m][n], a.data[m][k], b.data[k][n]);
      }
    }
  }
};

}  // namespace plait
