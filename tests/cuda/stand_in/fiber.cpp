#include "tests/cuda/stand_in/fiber.hpp"

#if defined(__x86_64__)
asm(R"(
  .pushsection .text
  .globl plait_switch_fiber
  .hidden plait_switch_fiber
plait_switch_fiber:
  .irp r, rbp, rbx, r12, r13, r14, r15
  push %\r
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp r, r15, r14, r13, r12, rbx, rbp, rax
  pop %\r
  .endr
  jmp *%rax
  .popsection
)");
#elif defined(__aarch64__)
asm(R"(
  .pushsection .text
  .balign 4
  .globl plait_switch_fiber
  .hidden plait_switch_fiber
plait_switch_fiber:
  .macro each_pair do
  \do x29, x30, [sp]
  \do x19, x20, [sp, 16]
  \do x21, x22, [sp, 32]
  \do x23, x24, [sp, 48]
  \do x25, x26, [sp, 64]
  \do x27, x28, [sp, 80]
  \do d8, d9, [sp, 96]
  \do d10, d11, [sp, 112]
  \do d12, d13, [sp, 128]
  \do d14, d15, [sp, 144]
  .endm
  sub sp, sp, 160
  each_pair stp
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  each_pair ldp
  add sp, sp, 160
  ret
  .popsection
)");
#endif

namespace plait::stand_in {

Fiber make_fiber(std::byte* stack_top, void (*start)()) {
#if defined(__x86_64__)
  constexpr int saved_words = 8;
  constexpr int place_of_start = 6;
#else
  constexpr int saved_words = 20;
  constexpr int place_of_start = 1;
#endif
  auto* saved = reinterpret_cast<void (**)()>(stack_top) - saved_words;
  for (int i = 0; i < saved_words; ++i) saved[i] = i == place_of_start ? start : nullptr;
  return static_cast<Fiber>(saved);
}

}  // namespace plait::stand_in
