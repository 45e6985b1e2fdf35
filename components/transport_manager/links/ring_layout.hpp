#pragma once

// The memory that the two ends of a ring link share.
//
// Each end has a head, a ring of headers, and a stock of buffers.
//
// A header is one cache line. Its sequence number is written last, and is what the reader polls. A
// small payload rides in that same line, so a small frame costs one cache miss. A larger one is in
// a buffer that the header names, or it is *lent*: the header has its offset in the writer's heap.
//
// Buffers change hands. A core that has just read a buffer has its lines, and on CPUs that move a
// modified line to its reader, it can then write them without asking any other cache. So a receiver
// *keeps* the buffers that it gets and sends its own frames in them, which halves the coherence
// traffic of an exchange. It gives a buffer back only where the sender would otherwise run short.
//
// A *receipt* says how many frames an end has consumed, and which of the latest it kept. Each
// header carries one, so in an exchange neither end ever reads the one in the other's head.
//
// A frame of a long run is *unfilled*: it has a buffer, but the bytes are still in the writer's
// private memory, from where the reader fetches many frames at once, straight into their place. If
// the system refuses that, the reader says so; the writer then fills the buffers after all, and
// sends no more such frames.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "interfaces/collective/link.hpp"

namespace plait::ring {

constexpr std::size_t line_bytes = 64;
/// CPUs fetch lines in pairs, so what different cores are busy with stays this far apart.
constexpr std::size_t pair_bytes = 2 * line_bytes;
struct alignas(8) Receipt {
  std::uint32_t consumed = 0;
  std::uint32_t kept = 0;  // Bit 0 is for the latest frame.
};

/// As many as a receipt has bits for. Fewer slow a small exchange down.
constexpr std::uint32_t header_count = std::numeric_limits<decltype(Receipt::kept)>::digits;

/// Where a payload is: in a buffer of the writer's stock, from 0; of the reader's, from
/// `peer_stock`; or one of the last two.
using Place = std::uint8_t;
constexpr Place peer_stock = 16;
constexpr Place in_header = 32;
constexpr Place in_heap = 33;
/// Added to a buffer's place.
constexpr Place unfilled = 64;

/// The small payload of an unfilled frame: the rest of its run, in the writer's memory.
struct Run {
  std::uint64_t address;
  std::uint64_t bytes;
};

struct alignas(pair_bytes) Header {
  Receipt receipt;
  std::atomic<std::uint32_t> sequence;
  std::uint32_t bytes_and_place;
  Signature signature;
  std::array<std::byte, 32> small_payload;
};
static_assert(offsetof(Header, small_payload) + sizeof(Header::small_payload) == line_bytes);

struct Head {
  alignas(pair_bytes) std::atomic<Receipt> receipt;
  alignas(pair_bytes) std::atomic<std::uint32_t> wake_requests;
  std::atomic<std::uint32_t> closed;
  std::atomic<std::uint32_t> streams;
  std::atomic<std::uint32_t> cannot_fetch;
  std::atomic<std::uint32_t> has_filled;
  std::array<std::atomic<std::uint64_t>, note_count> notes;
  std::array<Header, header_count> headers;
};
static_assert(std::atomic<Receipt>::is_always_lock_free);
static_assert(sizeof(Head) == 4352, "another layout needs another protocol_version");

}  // namespace plait::ring
