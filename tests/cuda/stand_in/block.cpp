#include "tests/cuda/stand_in/block.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <optional>
#include <random>
#include <utility>

#include "tests/cuda/stand_in/fiber.hpp"
#include "tests/cuda/stand_in/races.hpp"
#include "tests/cuda/stand_in/regions.hpp"

namespace plait::stand_in {

Place place;

namespace {

/// The odd part spreads the stacks' tops over the cache.
constexpr std::size_t stack_bytes = (512 * 1024) + 320;
constexpr std::size_t shared_window = 256 * 1024;
constexpr std::size_t chunk_bytes = 16;

struct Thread {
  enum class State { fresh, ready, in_warp_meeting, in_block_meeting, ended };

  State state = State::fresh;
  Fiber fiber = nullptr;
  std::byte* stack = nullptr;
  unsigned mask = 0;
  void* request = nullptr;
  void (*settle)(const Requests&) = nullptr;
  std::uint32_t fences = 0;
};

struct Writer {
  std::uint32_t thread;
  std::uint32_t fences;
};

/// There is one, which only the card's thread uses.
struct Processor {
  using State = Thread::State;

  Processor() {
    auto* stacks = static_cast<std::byte*>(
        ::mmap(nullptr, most_block_threads * stack_bytes, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    for (std::size_t i = 0; i < most_block_threads; ++i)
      all_stacks.push_back(stacks + (i * stack_bytes));
  }

  void run_block();
  void run_warp(unsigned first);
  void resume(unsigned number);
  void settle_meeting(unsigned first, const Thread& member);

  alignas(1024) std::array<char, shared_window> shared{};
  std::array<Writer, shared_window / chunk_bytes> writers{};
  std::array<Thread, most_block_threads> threads;
  std::vector<std::byte*> all_stacks;
  std::vector<std::byte*> free_stacks;
  std::minstd_rand random{static_cast<unsigned>(knob("SEED", 1))};
  const Launch* launch = nullptr;
  Access* access = nullptr;
  Fiber scheduler = nullptr;
  std::optional<Refusal> failure;
  Races races{shared_window};
  /// The one at which threads wait, by its place in the source.
  std::optional<int> barrier;
  int votes = 0;
  int counted_votes = 0;
};

Processor* processor = nullptr;
Thread* running = nullptr;

void pause_as(Thread::State state) {
  running->state = state;
  switch_fiber(&running->fiber, processor->scheduler);
}

void run_thread() {
  reset_units_of_thread();
  processor->launch->entry->run(processor->launch->argument.data());
  pause_as(Thread::State::ended);
}

void Processor::resume(unsigned number) {
  Thread& thread = threads[number];
  if (thread.state == State::fresh) {
    thread.stack = free_stacks.back();
    free_stacks.pop_back();
    thread.fiber = make_fiber(thread.stack + stack_bytes, run_thread);
  }
  running = &thread;
  place.thread.x = number;
  switch_fiber(&scheduler, thread.fiber);
  if (failure) throw Refusal(*failure);
  if (thread.state == State::ended) free_stacks.push_back(thread.stack);
}

void Processor::settle_meeting(unsigned first, const Thread& member) {
  Requests requests{};
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    const Thread& other = threads[first + lane];
    if ((member.mask >> lane & 1U) == 0 || other.state == State::ended) continue;
    if (other.state != State::in_warp_meeting || other.mask != member.mask ||
        other.settle != member.settle)
      return;
    requests[lane] = other.request;
  }
  member.settle(requests);
  races.note_warp_meeting(first);
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    if (requests[lane] != nullptr) threads[first + lane].state = State::ready;
  }
}

void Processor::run_warp(unsigned first) {
  for (bool has_moved = true; has_moved;) {
    has_moved = false;
    const unsigned order = random() % warp_size;
    for (unsigned lane = 0; lane < warp_size; ++lane) {
      if (threads[first + (lane ^ order)].state > State::ready) continue;
      resume(first + (lane ^ order));
      has_moved = true;
    }
    for (unsigned lane = 0; lane < warp_size; ++lane) {
      const Thread& thread = threads[first + lane];
      if (thread.state != State::in_warp_meeting) continue;
      require(has_moved, illegal_instruction,
              "lanes wait for others of their warp that never come");
      settle_meeting(first, thread);
    }
  }
}

void Processor::run_block() {
  std::vector<unsigned> warps((launch->threads + warp_size - 1) / warp_size);
  std::iota(warps.begin(), warps.end(), 0);
  for (unsigned i = 0; i < warps.size() * warp_size; ++i)
    threads[i] = {.state = i < launch->threads ? State::fresh : State::ended, .fences = 1};
  std::fill_n(shared.begin(), launch->shared_bytes, static_cast<char>(poison));
  std::fill_n(writers.begin(), (launch->shared_bytes / chunk_bytes) + 1, Writer{});
  for (bool has_met = true; has_met;) {
    races.note_block_barrier();
    barrier.reset();
    std::ranges::shuffle(warps, random);
    for (const unsigned warp : warps) run_warp(warp * warp_size);
    counted_votes = std::exchange(votes, 0);
    has_met = false;
    for (unsigned i = 0; i < launch->threads; ++i) {
      if (threads[i].state != State::in_block_meeting) continue;
      threads[i].state = State::ready;
      has_met = true;
    }
  }
}

std::size_t offset_in(const void* start, const void* at) {
  return std::bit_cast<Address>(at) - std::bit_cast<Address>(start);
}

void check_alignment(const void* at, std::size_t alignment) {
  if ((std::bit_cast<Address>(at) & (alignment - 1)) != 0)
    fault(misaligned_address, fmt::format("{} is not aligned to {} bytes", at, alignment));
}

std::size_t place_in_shared(const void* at, std::size_t bytes, std::size_t alignment) {
  const std::size_t offset = offset_in(place.shared, at);
  const std::size_t all = processor->launch->shared_bytes;
  if (offset > all || bytes > all - offset) {
    fault(illegal_address, fmt::format("{} bytes at offset {} of {} bytes of shared memory", bytes,
                                       static_cast<std::int64_t>(offset), all));
  }
  check_alignment(at, alignment);
  return offset;
}

bool is_constant_of_module(const void* at) {
  Dl_info own{};
  Dl_info other{};
  return ::dladdr(processor->launch->entry, &own) != 0 && ::dladdr(at, &other) != 0 &&
         own.dli_fbase == other.dli_fbase;
}

[[gnu::noinline]] void check_beyond_stack(const void* at, std::size_t bytes, std::size_t alignment,
                                          bool is_write) {
  if (offset_in(place.shared, at) < shared_window)
    return check_shared(at, bytes, alignment, is_write);
  if (processor->access->admits(std::bit_cast<Address>(at), bytes))
    return check_alignment(at, alignment);
  const std::vector<std::byte>& argument = processor->launch->argument;
  if (is_write || (offset_in(argument.data(), at) >= argument.size() &&
                   offset_in(&place, at) >= sizeof place && !is_constant_of_module(at)))
    check_global(at, bytes, alignment);
}

void check_access(const void* at, std::size_t bytes, std::size_t alignment, bool is_write) {
  if (offset_in(running->stack, at) >= stack_bytes)
    check_beyond_stack(at, bytes, alignment, is_write);
}

struct Shuffle {
  unsigned long long given;
  int source_lane;
  unsigned long long taken = ~0ULL;
};

}  // namespace

void run_kernel(const Launch& launch) {
  processor = &lasting<Processor>();
  Access access;
  processor->launch = &launch;
  processor->access = &access;
  processor->free_stacks = processor->all_stacks;
  place = {{}, {}, {launch.threads, 1, 1}, {launch.blocks, 1, 1}, processor->shared.data()};
  const bool is_backward = processor->random() % 2 == 0;
  try {
    for (unsigned block = 0; block < launch.blocks; ++block) {
      place.block.x = is_backward ? launch.blocks - 1 - block : block;
      processor->run_block();
    }
  } catch (const Refusal& refusal) {
    throw Refusal{refusal.code, fmt::format("kernel {}, block {}, thread {}: {}", launch.name,
                                            place.block.x, place.thread.x, refusal.reason)};
  }
}

void fault(int code, std::string reason) {
  processor->failure = {code, std::move(reason)};
  pause_as(Thread::State::ended);
  __builtin_unreachable();
}

void check_atomic(const void* at, unsigned long bytes) {
  if (offset_in(place.shared, at) >= shared_window) return check_global(at, bytes, bytes);
  place_in_shared(at, bytes, bytes);
}

void check_shared(const void* at, std::size_t bytes, std::size_t alignment, bool is_write) {
  const std::size_t offset = place_in_shared(at, bytes, alignment);
  if (const auto other = processor->races.note_access(place.thread.x, offset, bytes, is_write)) {
    fault(illegal_instruction,
          fmt::format(
              "it {} offset {} of shared memory, which thread {} has {} since the last barrier",
              is_write ? "writes" : "reads", offset, *other, is_write ? "read" : "written"));
  }
  if (is_write) processor->writers[offset / chunk_bytes] = {place.thread.x, running->fences};
}

void check_global(const void* at, std::size_t bytes, std::size_t alignment) {
  const auto address = std::bit_cast<Address>(at);
  if (!processor->access->admits(address, bytes))
    fault(illegal_address, describe_access(address, bytes));
  check_alignment(at, alignment);
}

void fence_for_groups() { ++running->fences; }

bool is_fenced(const void* shared) {
  const Writer writer = processor->writers[offset_in(place.shared, shared) / chunk_bytes];
  return processor->threads[writer.thread].fences > writer.fences;
}

void meet_lanes(unsigned mask, void* request, void (*settle)(const Requests&)) {
  if ((mask >> (place.thread.x % warp_size) & 1U) == 0)
    fault(illegal_instruction, "a lane is not in its own mask");
  running->mask = mask;
  running->request = request;
  running->settle = settle;
  pause_as(Thread::State::in_warp_meeting);
}

int meet_block(int barrier, bool vote) {
  if (std::exchange(processor->barrier, barrier).value_or(barrier) != barrier)
    fault(illegal_instruction, "it waits at another __syncthreads than other threads do");
  processor->votes += vote ? 1 : 0;
  pause_as(Thread::State::in_block_meeting);
  return processor->counted_votes;
}

void meet_warp(unsigned mask) {
  meet_lanes(mask, &mask, [](const Requests& /*requests*/) {});
}

unsigned long long shuffle(unsigned mask, unsigned long long value, int source_lane) {
  Shuffle own{value, source_lane};
  meet_lanes(mask, &own, [](const Requests& requests) {
    for (void* request : requests) {
      auto* lane = static_cast<Shuffle*>(request);
      if (lane != nullptr && requests[lane->source_lane] != nullptr)
        lane->taken = static_cast<Shuffle*>(requests[lane->source_lane])->given;
    }
  });
  return own.taken;
}

unsigned ballot(unsigned mask, bool vote) {
  unsigned own = vote ? 1U << (place.thread.x % warp_size) : 0;
  meet_lanes(mask, &own, [](const Requests& requests) {
    unsigned all = 0;
    for (void* request : requests) all |= request != nullptr ? *static_cast<unsigned*>(request) : 0;
    for (void* request : requests) {
      if (request != nullptr) *static_cast<unsigned*>(request) = all;
    }
  });
  return own;
}

// A kernel is compiled to call the address sanitizer before each access, and linked to call these.
// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)
#define PLAIT_CHECKS_OF(bytes)                                      \
  PLAIT_ENTRY void __wrap___asan_load##bytes##_noabort(void* at) {  \
    check_access(at, bytes, bytes, false);                          \
  }                                                                 \
  PLAIT_ENTRY void __wrap___asan_store##bytes##_noabort(void* at) { \
    check_access(at, bytes, bytes, true);                           \
  }
PLAIT_CHECKS_OF(1)
PLAIT_CHECKS_OF(2)
PLAIT_CHECKS_OF(4)
PLAIT_CHECKS_OF(8)
PLAIT_CHECKS_OF(16)
PLAIT_ENTRY void __wrap___asan_loadN_noabort(void* at, std::size_t bytes) {
  check_access(at, bytes, 1, false);
}
PLAIT_ENTRY void __wrap___asan_storeN_noabort(void* at, std::size_t bytes) {
  check_access(at, bytes, 1, true);
}
PLAIT_ENTRY void __wrap___asan_handle_no_return() {}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)

}  // namespace plait::stand_in
