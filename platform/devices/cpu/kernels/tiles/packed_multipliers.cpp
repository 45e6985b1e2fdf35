#include <vector>

#include "platform/devices/cpu/kernels/tiles/packed_kernels.hpp"

#ifdef __x86_64__
#include <cpuid.h>

#include "platform/devices/cpu/kernels/tiles/packed_x86.hpp"
#elif defined(__aarch64__)
#include "platform/devices/cpu/kernels/tiles/arm_multipliers.hpp"
#endif

namespace plait {
namespace {

/// The compiler's own vectors, which become SSE2 or NEON.
struct PortablePanels {
  using Floats [[gnu::vector_size(16)]] = float;
  using Words [[gnu::vector_size(16)]] = std::int32_t;
  static constexpr bool multiplies_bf16 = false;
  static constexpr std::int32_t byte_offset = 128;
  static constexpr bool sums_small_in_halves = false;

  static constexpr BlockShape shape_for(Weights kind) { return {kind <= Weights::bf16 ? 4 : 1, 1}; }

  static void broadcast(Words& to, const std::byte* word) {
    std::int32_t value = 0;
    std::memcpy(&value, word, sizeof value);
    to = Words{value, value, value, value};
  }

  static void load_halves(Words& to, const std::byte* from) {
    std::array<std::uint16_t, 4> halves{};
    std::memcpy(halves.data(), from, sizeof halves);
    to = Words{halves[0], halves[1], halves[2], halves[3]};
  }

  static void multiply_add(Floats& sums, const Words& left, const Words& right) {
    sums += reinterpret_cast<Floats>(left) * reinterpret_cast<Floats>(right);
  }

  template <bool Small>
  static void add_bytes(Words& sums, const Words& left, const Words& right) {
    for (int shift = 0; shift < 32; shift += 8)
      sums += ((right >> shift) & 255) * static_cast<std::int8_t>(left[0] >> shift);
  }

  template <auto Function, class... Arguments>
  static void run(Arguments... arguments) {
    Function(arguments...);
  }
};

std::vector<PanelMultiplier> find_panel_multipliers() {
  std::vector<PanelMultiplier> found;
#ifdef __x86_64__
  using Avx512 = PanelsOnAvx512<false>;
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    const bool has_vnni = __builtin_cpu_supports("avx512vnni");
    if (has_vnni && __builtin_cpu_supports("avx512bf16"))
      found.push_back(panel_multiplier_of<Avx512, Avx512, PanelsOnAvx512<true>>("avx512_bf16"));
    found.push_back(has_vnni ? panel_multiplier_of<Avx512>("avx512_vnni")
                             : panel_multiplier_of<PanelsOnAvx2, Avx512>("avx512"));
    if (has_vnni) found.front().amx = find_amx;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    std::array<unsigned, 4> features{};
    if (__get_cpuid_count(7, 1, features.data(), &features[1], &features[2], &features[3]) != 0 &&
        (features[0] & bit_AVXVNNI) != 0)
      found.push_back(panel_multiplier_of<PanelsOnAvxVnni, PanelsOnAvx2>("avx_vnni"));
    found.push_back(panel_multiplier_of<PanelsOnAvx2>("avx2"));
  }
#elif defined(__aarch64__)
  if (has_arm_dot_products())
    found.push_back(panel_multiplier_of<PanelsOnArmDot, PanelsOnNeon>("arm_dot"));
  found.push_back(panel_multiplier_of<PanelsOnNeon>("neon"));
#endif
  found.push_back(panel_multiplier_of<PortablePanels>("portable"));
  return found;
}

}  // namespace

std::span<const PanelMultiplier> panel_multipliers() {
  static const std::vector<PanelMultiplier> runnable = find_panel_multipliers();
  return runnable;
}

}  // namespace plait
