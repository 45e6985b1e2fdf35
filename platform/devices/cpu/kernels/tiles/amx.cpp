#include "platform/devices/cpu/kernels/tiles/amx.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

#include "platform/devices/cpu/kernels/tiles/amx_kernels.hpp"

namespace plait {
namespace {

/// In assembly, since the intrinsics of g++ 12 do not tell the compiler what memory they read.
struct AmxInstructions {
  static void configure(const AmxConfiguration& configuration) {
    asm volatile("ldtilecfg %0" : : "m"(configuration));
  }

  /// The thread's switches and signals then need not save the registers.
  static void release() { asm volatile("tilerelease"); }

  template <int Register>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(Register));
  }

  template <int Register>
  static void load(const std::byte* from, std::int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2"
                 :
                 : "r"(from), "r"(stride), "i"(Register)
                 : "memory");
  }

  template <int Register>
  static void store(std::byte* to, std::int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)"
                 :
                 : "r"(to), "r"(stride), "i"(Register)
                 : "memory");
  }

  template <int Sums, int Left, int Right>
  static void add_bf16() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
  }

  template <int Sums, int Left, int Right>
  static void add_bytes() {
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
  }

  template <auto Function>
  [[gnu::target("avx512f"), gnu::flatten]] static void run(const AmxCall& call) {
    const AmxCall own = call;
    Function(own);
  }
};

bool may_use_amx() {
  constexpr unsigned bf16_tile_and_int8 = (1U << 22U) | (1U << 24U) | (1U << 25U);
  constexpr int request_permission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int tile_data = 18;               // XFEATURE_XTILEDATA
  const char* setting = std::getenv("PLAIT_AMX");
  std::array<unsigned, 4> features{};
  return (setting == nullptr || setting != std::string_view("0")) &&
         __builtin_cpu_supports("avx512f") &&
         __get_cpuid_count(7, 0, features.data(), &features[1], &features[2], &features[3]) != 0 &&
         (features[3] & bf16_tile_and_int8) == bf16_tile_and_int8 &&
         ::syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}

}  // namespace

const AmxKernels* find_amx() {
  static const bool is_allowed = may_use_amx();
  return is_allowed ? &amx_kernels<AmxInstructions> : nullptr;
}

}  // namespace plait
#endif
