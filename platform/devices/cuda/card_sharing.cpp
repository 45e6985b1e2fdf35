#include "platform/devices/cuda/card_sharing.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "plait/error.hpp"
#include "platform/os/random.hpp"
#include "platform/os/variables.hpp"

namespace plait::cuda {
namespace {

constexpr int default_slot_mib = 128;
/// An estimate: processes on one card take turns for each hand-over, and in the time of three the
/// host copies and reduces about so much. Ranks with a card each may do better with less.
constexpr int default_least_kib = 2048;

struct CardKey {
  /// Random, since a process's number means nothing in another container.
  std::array<char, 32> name;
  Uuid card;
  std::uint64_t bytes;
  std::uint64_t has_handle;
  SharingHandle handle;
};

/// What the runtimes of this process share. A rank that reads an allocation keeps it alive, since a
/// use after its owner has freed it would end the context for all.
class OwnAllocations {
 public:
  static OwnAllocations& all() {
    static auto* const allocations = new OwnAllocations;  // Ranks may go on during `exit`.
    return *allocations;
  }

  void add(const CardKey& key, const std::shared_ptr<void>& memory) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(by_name_, [](const auto& entry) { return entry.second.expired(); });
    by_name_[key.name] = memory;
  }

  std::shared_ptr<void> find(const CardKey& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = by_name_.find(key.name);
    return found == by_name_.end() ? nullptr : found->second.lock();
  }

 private:
  std::mutex mutex_;
  std::map<decltype(CardKey::name), std::weak_ptr<void>> by_name_;
};

}  // namespace

Sharing sharing_settings() {
  const std::size_t mib =
      whole_variable("PLAIT_CUDA_BUFFER_MIB", 0, 1 << 16).value_or(default_slot_mib);
  const std::size_t kib =
      whole_variable("PLAIT_CUDA_SHARE_FROM_KIB", 0, 1 << 30).value_or(default_least_kib);
  return {.slot_bytes = mib << 20U, .least_bytes = mib == 0 ? SIZE_MAX : kib << 10U};
}

std::shared_ptr<void> allocate_shared(Card& card, std::size_t bytes, MemoryKey& key) {
  // The driver packs smaller allocations into one, and a handle would give away all of that.
  constexpr std::size_t page_bytes = std::size_t{2} << 20U;
  std::shared_ptr<void> memory;
  try {
    memory = card.allocate((bytes + page_bytes - 1) / page_bytes * page_bytes);
  } catch (const Error&) {
    return nullptr;
  }
  CardKey made{.name = {}, .card = card.uuid, .bytes = bytes, .has_handle = 0, .handle = {}};
  std::ranges::copy(random_hex(made.name.size() / 2), made.name.begin());
  if (Card::Scope(card)->export_memory.attempt(&made.handle, address_of(memory.get())) == 0)
    made.has_handle = 1;
  OwnAllocations::all().add(made, memory);
  key = std::bit_cast<MemoryKey>(made);
  return memory;
}

std::shared_ptr<const void> map_shared(Card& card, const MemoryKey& key, std::size_t bytes) {
  const auto given = std::bit_cast<CardKey>(key);
  if (given.bytes != bytes) return nullptr;
  if (const std::shared_ptr<void> own = OwnAllocations::all().find(given))
    return given.card == card.uuid ? own : nullptr;
  Address address = 0;
  if (given.has_handle != 1 ||
      Card::Scope(card)->import_memory.attempt(&address, given.handle, with_peer_access) != 0)
    return nullptr;
  return card.own(std::bit_cast<void*>(address), [](const Card::Scope& calls, void* mapped) {
    calls->close_imported.attempt(address_of(mapped));
  });
}

}  // namespace plait::cuda
