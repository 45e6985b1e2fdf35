// The driver's calls that allocate, share and copy.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <deque>

#include "tests/cuda/stand_in/regions.hpp"
#include "tests/cuda/stand_in/streams.hpp"

namespace plait::stand_in {
namespace {

using Kind = Region::Kind;

struct Pool {};

struct PoolProperties {
  int allocation_type;
  int handle_types;
  int location_type;
  int card;
};

struct IpcHandle {
  std::array<char, 64> bytes;
};

/// What the caller has not freed. Queued steps may hold on to more.
using Holdings = std::map<Address, std::shared_ptr<Region>>;

/// What streams have freed of late, by their numbers. As a real pool does, they get it again.
using Spares = std::deque<std::pair<long, std::shared_ptr<Region>>>;

std::size_t card_bytes() { return static_cast<std::size_t>(knob("MEMORY_MIB", 4096)) << 20U; }

std::size_t free_bytes() {
  std::size_t used = 0;
  for (const auto& [start, region] : lasting<Holdings>()) {
    if (region->kind <= Kind::pooled && region->name.card == current_card())
      used += region->name.bytes;
  }
  return card_bytes() - std::min(used, card_bytes());
}

const std::shared_ptr<Region>& hold(const std::shared_ptr<Region>& region) {
  return lasting<Holdings>()[region->start] = region;
}

const std::shared_ptr<Region>& allocate(Kind kind, std::size_t bytes) {
  require(bytes > 0, invalid_value, "the size is 0");
  require(bytes <= (kind == Kind::pinned ? std::size_t{4} << 30U : free_bytes()), out_of_memory);
  return hold(Region::allocate(kind, bytes));
}

std::shared_ptr<Region> borrow(std::size_t bytes, void* stream) {
  auto& spares = lasting<Spares>();
  const auto spare = std::ranges::find_if(spares, [&](const auto& one) {
    return one.first == number_of(stream) && one.second->name.bytes == bytes;
  });
  if (spare == spares.end() || is_capturing(stream) || bytes > free_bytes()) {
    const auto& region = allocate(Kind::pooled, bytes);
    region->is_live = false;
    return region;
  }
  auto region = hold(spare->second);
  spares.erase(spare);
  return region;
}

void keep_spare(const std::shared_ptr<Region>& region, void* stream) {
  constexpr std::size_t most_spares = 16;
  if (region->kind != Kind::pooled || is_capturing(stream)) return;
  auto& spares = lasting<Spares>();
  spares.emplace_front(number_of(stream), region);
  if (spares.size() > most_spares) spares.pop_back();
}

std::shared_ptr<Region> release(Address start, Kind first, Kind last, int code = invalid_value) {
  auto& holdings = lasting<Holdings>();
  const auto found = holdings.find(start);
  require(found != holdings.end() && found->second->kind >= first && found->second->kind <= last,
          code, "no such memory begins at that address");
  return std::move(holdings.extract(found).mapped());
}

/// As the real driver does, it waits for the whole card.
void release_when_idle(Address start, Kind first, Kind last, int code = invalid_value) {
  require_no_strict_capture();
  const auto region = release(start, first, last, code);
  await_all();
}

/// Null for pageable memory.
std::shared_ptr<Region> end_of_copy(Address address, std::size_t bytes) {
  auto region = Region::find(address, bytes);
  if (region && !region->holds(address, bytes))
    throw Refusal{invalid_value, describe_access(address, bytes)};
  return region;
}

void copy(Address to, Address from, std::size_t bytes, void* stream) {
  if (bytes == 0) return;
  require(to != 0 && from != 0, invalid_value, "a pointer is null");
  require(to + bytes <= from || from + bytes <= to, invalid_value, "the two ends overlap");
  const auto target = end_of_copy(to, bytes);
  const auto source = end_of_copy(from, bytes);
  const bool is_upload = target && target->is_on_card();
  const bool is_download = source && source->is_on_card();
  const bool is_captured = is_capturing(stream);
  // The driver has read pageable memory when the call returns, and has written it too.
  std::vector<std::byte> staged;
  if (!source && is_upload && !is_captured)
    staged.assign(std::bit_cast<std::byte*>(from), std::bit_cast<std::byte*>(from + bytes));
  enqueue(stream, {[=, staged = std::move(staged), has_target = target != nullptr,
                    has_source = source != nullptr] {
            Access access;
            if (has_target) access.reach(to, bytes);
            if (has_source) access.reach(from, bytes);
            std::memcpy(std::bit_cast<void*>(to),
                        staged.empty() ? std::bit_cast<const void*>(from) : staged.data(), bytes);
          }});
  if (!is_captured && (!target || (!is_upload && !is_download))) synchronize(stream);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

PLAIT_ENTRY int cuDeviceTotalMem_v2(std::size_t* bytes, int card) {
  return serve(__func__, Needs::start, [&] {
    require_card(card);
    *bytes = card_bytes();
  });
}

PLAIT_ENTRY int cuMemGetInfo_v2(std::size_t* left, std::size_t* all) {
  return serve(__func__, Needs::context, [&] {
    *left = free_bytes();
    *all = card_bytes();
  });
}

PLAIT_ENTRY int cuMemAlloc_v2(Address* address, std::size_t bytes) {
  return serve(__func__, Needs::context, [&] {
    require_no_strict_capture();
    *address = allocate(Kind::allocated, bytes)->start;
  });
}

PLAIT_ENTRY int cuMemFree_v2(Address address) {
  return serve(__func__, Needs::context, [&] {
    if (address != 0) release_when_idle(address, Kind::allocated, Kind::pooled);
  });
}

PLAIT_ENTRY int cuMemHostAlloc(Address* address, std::size_t bytes, unsigned /*flags*/) {
  return serve(__func__, Needs::context, [&] {
    require_no_strict_capture();
    *address = allocate(Kind::pinned, bytes)->start;
  });
}

PLAIT_ENTRY int cuMemFreeHost(Address address) {
  return serve(__func__, Needs::context,
               [&] { release_when_idle(address, Kind::pinned, Kind::pinned); });
}

PLAIT_ENTRY int cuMemHostRegister_v2(void* host, std::size_t bytes, unsigned /*flags*/) {
  return serve(__func__, Needs::context, [&] {
    require_no_strict_capture();
    require(host != nullptr && bytes > 0, invalid_value, "there is nothing to register");
    require(knob("REFUSE_REGISTER") == 0, not_supported);
    require(!Region::find(std::bit_cast<Address>(host), bytes), already_registered);
    hold(Region::enrol(host, bytes));
  });
}

PLAIT_ENTRY int cuMemHostUnregister(Address address) {
  return serve(__func__, Needs::context, [&] {
    release_when_idle(address, Kind::registered, Kind::registered, not_registered);
  });
}

PLAIT_ENTRY int cuMemHostGetDevicePointer_v2(Address* address, Address host, unsigned /*flags*/) {
  return serve(__func__, Needs::context, [&] {
    const auto region = Region::find(host);
    require(region && !region->is_on_card(), invalid_value);
    *address = host;
  });
}

PLAIT_ENTRY int cuPointerGetAttributes(unsigned count, const int* attributes, void** values,
                                       Address address) {
  return serve(__func__, Needs::start, [&] {
    const auto region = Region::find(address);
    for (unsigned i = 0; i < count; ++i) {
      const auto give = [&](auto value) { std::memcpy(values[i], &value, sizeof value); };
      switch (attributes[i]) {
        case 2:
          give(!region ? 0 : region->is_on_card() ? 2 : 1);
          break;
        case 9:
          give(region ? region->name.card : -2);
          break;
        case 11:
          give(region ? region->start : 0);
          break;
        case 12:
          give(region ? region->name.bytes : 0);
          break;
        default:
          throw Refusal{invalid_value, "the stand-in lacks that attribute"};
      }
    }
  });
}

PLAIT_ENTRY int cuMemPoolCreate(void** pool, const PoolProperties* properties) {
  return serve(__func__, Needs::context, [&] {
    require(properties->allocation_type == 1 && properties->location_type == 1, invalid_value,
            "a pool is pinned, and on a card");
    require_card(properties->card);
    *pool = handles<Pool>().add(std::make_shared<Pool>());
  });
}

PLAIT_ENTRY int cuMemPoolDestroy(void* pool) {
  return serve(__func__, Needs::context, [&] { handles<Pool>().remove(pool); });
}

// Spare memory counts as free here, so these two have nothing to do.
PLAIT_ENTRY int cuMemPoolSetAttribute(void* pool, int /*attribute*/, void* /*value*/) {
  return serve(__func__, Needs::context, [&] { handles<Pool>()[pool]; });
}

PLAIT_ENTRY int cuMemPoolTrimTo(void* pool, std::size_t /*bytes*/) {
  return serve(__func__, Needs::context, [&] { handles<Pool>()[pool]; });
}

PLAIT_ENTRY int cuMemAllocFromPoolAsync(Address* address, std::size_t bytes, void* pool,
                                        void* stream) {
  return serve(__func__, Needs::context, [&] {
    handles<Pool>()[pool];
    note_memory_step(stream);
    const auto region = borrow(bytes, stream);
    enqueue(stream, {[=] {
              require(!region->is_live.exchange(true), invalid_value,
                      "a graph is launched again, and what it allocated was not freed");
              std::memset(Access().reach(region->start, bytes), poison, bytes);
            }});
    *address = region->start;
  });
}

PLAIT_ENTRY int cuMemFreeAsync(Address address, void* stream) {
  return serve(__func__, Needs::context, [&] {
    note_memory_step(stream);
    const auto region = release(address, Kind::allocated, Kind::pooled);
    keep_spare(region, stream);
    enqueue(stream, {[=] {
              require(region->is_live.exchange(false), illegal_address,
                      "memory is freed before its stream has allocated it");
            }});
  });
}

PLAIT_ENTRY int cuMemcpyAsync(Address to, Address from, std::size_t bytes, void* stream) {
  return serve(__func__, Needs::context, [&] { copy(to, from, bytes, stream); });
}

PLAIT_ENTRY int cuMemsetD8Async(Address to, unsigned char value, std::size_t bytes, void* stream) {
  return serve(__func__, Needs::context, [&] {
    if (bytes == 0) return;
    require(end_of_copy(to, bytes) != nullptr, invalid_value, "that is no memory of CUDA's");
    enqueue(stream, {[=] { std::memset(Access().reach(to, bytes), value, bytes); }});
  });
}

PLAIT_ENTRY int cuIpcGetMemHandle(IpcHandle* handle, Address address) {
  return serve(__func__, Needs::context, [&] {
    require(knob("REFUSE_IPC") != 1, not_supported);
    const auto region = Region::find(address);
    require(region && region->kind == Kind::allocated, invalid_value, "it is not of cuMemAlloc");
    *handle = {};
    std::memcpy(handle->bytes.data(), &region->name, sizeof region->name);
  });
}

PLAIT_ENTRY int cuIpcOpenMemHandle_v2(Address* address, IpcHandle handle, unsigned flags) {
  return serve(__func__, Needs::context, [&] {
    require_no_strict_capture();
    require(knob("REFUSE_IPC") == 0, not_supported);
    require(flags == 1, invalid_value, "the flag must be CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS");
    Region::Name name{};
    std::memcpy(&name, handle.bytes.data(), sizeof name);
    require(name.process != ::getpid(), invalid_context, "this process made the handle");
    *address = hold(Region::import(name))->start;
  });
}

PLAIT_ENTRY int cuIpcCloseMemHandle(Address address) {
  return serve(__func__, Needs::context,
               [&] { release_when_idle(address, Kind::imported, Kind::imported); });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace plait::stand_in
