#include "platform/devices/cuda/card.hpp"

#include <fmt/format.h>

#include <bit>

#include "plait/error.hpp"

namespace plait::cuda {
namespace {

/// The oldest with bf16 and with copies that bypass the registers.
constexpr int least_capability = 80;
/// No card has so much, and the driver's own rounding would overflow near the end of the range.
constexpr std::size_t most_card_bytes = std::size_t{1} << 48U;

}  // namespace

// A failure here shows in the call that follows.
Card::Scope::Scope(const Card& card) : driver_(driver()) {
  Context current = nullptr;
  driver_.current_context.attempt(&current);
  has_pushed_ = current != card.context_ && driver_.push_context.attempt(card.context_) == 0;
  driver_.exchange_capture_mode.attempt(&capture_mode_);
}

Card::Scope::~Scope() {
  driver_.exchange_capture_mode.attempt(&capture_mode_);
  Context own = nullptr;
  if (has_pushed_) driver_.pop_context.attempt(&own);
}

CardFacts::CardFacts(int number) : ordinal(number) {
  const Driver& calls = driver();
  calls.get_card(&handle, ordinal);
  const auto attribute = [&](int which) {
    int value = 0;
    calls.card_attribute(&value, which, handle);
    return value;
  };
  std::array<char, 256> text{};
  calls.card_name(text.data(), text.size() - 1, handle);
  name = text.data();
  calls.card_uuid(&uuid, handle);
  calls.card_bytes(&memory_bytes, handle);
  capability = (10 * attribute(capability_major)) + attribute(capability_minor);
  multiprocessors = attribute(multiprocessor_count);
  shared_bytes = attribute(most_shared_memory);
  if (capability < least_capability) {
    throw Error(ErrorKind::system,
                fmt::format("the card {} ({}) is an sm_{}, and Plait needs sm_{} or later", ordinal,
                            name, capability, least_capability));
  }
}

Card::Card(int number) : CardFacts(number) {
  const Driver& calls = driver();
  calls.retain_context(&context_, handle);
  try {
    const Scope scope(*this);
    const PoolProperties properties{.card = ordinal};
    scope->create_pool(&pool_, &properties);
    std::uint64_t kept = UINT64_MAX;
    scope->set_pool_attribute(pool_, release_threshold, &kept);
  } catch (const Error&) {
    calls.release_context.attempt(handle);
    throw;
  }
}

Card::~Card() {
  if (!birthplace.is_here()) return;
  Scope(*this)->destroy_pool.attempt(pool_);
  driver().release_context.attempt(handle);
}

int Card::current() {
  int card = 0;
  return driver().current_card.attempt(&card) == 0 ? card : 0;
}

std::optional<int> Card::holder_of(const void* pointer) {
  int type = 0;
  int card = 0;
  std::array attributes{pointer_memory_type, pointer_card};
  std::array<void*, 2> values{&type, &card};
  driver().pointer_attributes(attributes.size(), attributes.data(), values.data(),
                              address_of(pointer));
  return type == card_memory ? std::optional(card) : std::nullopt;
}

void Card::refuse_allocation(std::size_t bytes) const {
  std::size_t left = 0;
  std::size_t all = 0;
  Scope(*this)->memory_info(&left, &all);
  throw Error(ErrorKind::system,
              fmt::format("the card {} ({}) has no room for {} bytes: {} of its {} MiB are free",
                          ordinal, name, bytes, left >> 20U, all >> 20U));
}

std::shared_ptr<void> Card::allocate(std::size_t bytes) {
  if (bytes > most_card_bytes) refuse_allocation(bytes);
  const Scope scope(*this);
  Address address = 0;
  const auto attempt = [&] {
    return scope->allocate.attempt(&address, std::max<std::size_t>(bytes, 1));
  };
  Result result = attempt();
  if (result == out_of_memory) {
    trim();
    result = attempt();
  }
  if (result == out_of_memory) refuse_allocation(bytes);
  if (result != 0) throw_driver_error(scope->allocate.symbol, result);
  return own(std::bit_cast<void*>(address),
             [](const Scope& calls, void* memory) { calls->free.attempt(address_of(memory)); });
}

std::shared_ptr<void> Card::allocate_pinned(std::size_t bytes) {
  const Scope scope(*this);
  void* memory = nullptr;
  const Result result =
      scope->allocate_pinned.attempt(&memory, std::max<std::size_t>(bytes, 1), mapped_for_the_card);
  if (result == out_of_memory)
    throw Error(ErrorKind::system, fmt::format("CUDA cannot pin {} bytes of the host's", bytes));
  if (result != 0) throw_driver_error(scope->allocate_pinned.symbol, result);
  return own(memory, [](const Scope& calls, void* held) { calls->free_pinned.attempt(held); });
}

std::byte* Card::borrow(std::size_t bytes, StreamHandle stream) {
  if (bytes == 0) return nullptr;
  if (bytes > most_card_bytes) refuse_allocation(bytes);
  const Scope scope(*this);
  Address address = 0;
  const Result result = scope->allocate_on_stream.attempt(&address, bytes, pool_, stream);
  if (result == out_of_memory) {
    trim();
    refuse_allocation(bytes);
  }
  if (result != 0) throw_driver_error(scope->allocate_on_stream.symbol, result);
  return std::bit_cast<std::byte*>(address);
}

void Card::give_back(std::byte* memory, StreamHandle stream) const noexcept {
  if (memory != nullptr && birthplace.is_here())
    Scope(*this)->free_on_stream.attempt(address_of(memory), stream);
}

void Card::trim() const noexcept {
  if (birthplace.is_here()) Scope(*this)->trim_pool.attempt(pool_, 0);
}

std::shared_ptr<StreamState> Card::make_stream() {
  StreamHandle stream = nullptr;
  Scope(*this)->create_stream(&stream, non_blocking);
  return own(stream,
             [](const Scope& calls, StreamHandle held) { calls->destroy_stream.attempt(held); });
}

std::shared_ptr<EventState> Card::make_event() {
  EventHandle event = nullptr;
  Scope(*this)->create_event(&event, without_timing);
  return own(event,
             [](const Scope& calls, EventHandle held) { calls->destroy_event.attempt(held); });
}

}  // namespace plait::cuda
