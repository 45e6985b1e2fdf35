// torch draws a mask one element at a time, each from two words of a Mersenne Twister (MT19937).
// The same words come far sooner from loops over whole blocks, which the compiler vectorizes.

#include "apps/python/c10d/masks.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/bernoulli.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <mutex>
#include <span>

namespace plait::pytorch {
namespace {

/// Goes on from where torch's engine stands.
class Twister {
 public:
  explicit Twister(const at::mt19937& engine) : data_(engine.data()) {}

  /// `torch.set_rng_state` also accepts a state whose unread words would end beyond its block.
  [[nodiscard]] bool is_sound() const { return data_.next_ + unread() <= block; }

  void fill(std::span<std::uint32_t> words) {
    while (!words.empty()) {
      if (unread() == 0) twist();
      const std::size_t count = std::min(words.size(), unread());
      std::ranges::transform(std::span(data_.state_).subspan(data_.next_, count), words.begin(),
                             [](std::uint32_t word) { return tempered(word); });
      data_.next_ += count;
      data_.left_ -= static_cast<int>(count);
      words = words.subspan(count);
    }
  }

  [[nodiscard]] at::mt19937 engine() const {
    at::mt19937 engine;
    engine.set_data(data_);
    return engine;
  }

 private:
  static constexpr std::size_t block = 624;
  static constexpr std::size_t reach = 397;

  [[nodiscard]] std::size_t unread() const { return data_.left_ - 1; }

  static std::uint32_t tempered(std::uint32_t word) {
    word ^= word >> 11;
    word ^= (word << 7) & 0x9d2c5680;
    word ^= (word << 15) & 0xefc60000;
    return word ^ (word >> 18);
  }

  void twist() {
    const auto renew = [&state = data_.state_](std::size_t i, std::size_t next, std::size_t far) {
      const std::uint32_t joined = (state[i] & 0x80000000) | (state[next] & 0x7fffffff);
      state[i] = state[far] ^ (joined >> 1) ^ ((joined & 1) * 0x9908b0df);
    };
    for (std::size_t i = 0; i < block - reach; ++i) renew(i, i + 1, i + reach);
    for (std::size_t i = block - reach; i < block - 1; ++i) renew(i, i + 1, i + reach - block);
    renew(block - 1, 0, reach - 1);
    data_.next_ = 0;
    data_.left_ = block + 1;
  }

  at::mt19937_data_pod data_;
};

/// An element is true if the last 53 bits of its two words, as a fraction, are less than `chance`.
void fill_mask(std::span<bool> mask, double chance, Twister& twister) {
  const auto limit = static_cast<std::uint64_t>(std::ceil(std::ldexp(chance, 53)));
  const auto high_limit = static_cast<std::int32_t>(limit >> 32);
  const auto low_limit = static_cast<std::uint32_t>(limit);
  std::array<std::uint32_t, 2048> words{};
  while (!mask.empty()) {
    const std::size_t count = std::min(mask.size(), words.size() / 2);
    twister.fill(std::span(words).first(2 * count));
    for (std::size_t i = 0; i < count; ++i) {
      const auto high = static_cast<std::int32_t>(words[2 * i] & 0x1fffff);
      mask[i] = high < high_limit + static_cast<std::int32_t>(words[2 * i + 1] < low_limit);
    }
    mask = mask.subspan(count);
  }
}

#if defined(__x86_64__)
[[gnu::target("avx2"), gnu::flatten]] void fill_mask_with_avx2(std::span<bool> mask, double chance,
                                                               Twister& twister) {
  fill_mask(mask, chance, twister);
}
#endif

auto fastest_fill() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return fill_mask_with_avx2;
#endif
  return fill_mask;
}

at::Tensor draw_in_blocks(const at::Tensor& like, double chance, const at::Generator& generator) {
  auto* const source = generator.get<at::CPUGeneratorImpl>();
  at::Tensor mask = at::empty_like(like);
  std::unique_lock lock(source->mutex_);
  Twister twister(source->engine());
  if (!twister.is_sound()) {
    lock.unlock();
    return at::bernoulli(like, chance, generator);
  }
  fastest_fill()({mask.data_ptr<bool>(), static_cast<std::size_t>(mask.numel())}, chance, twister);
  source->set_engine(twister.engine());
  return mask;
}

/// Some builds of torch draw masks in another way, such as with MKL.
bool torch_draws_alike() {
  const at::Tensor like = at::empty({100'000}, at::kBool);
  const at::Generator own = at::detail::createCPUGenerator();
  const at::Generator theirs = own.clone();
  return draw_in_blocks(like, 0.7, own).equal(at::bernoulli(like, 0.7, theirs)) &&
         own.get_state().equal(theirs.get_state());
}

/// Such as `vmap`, which has rules of its own for random numbers.
bool is_mode_or_transform_active() {
  return !(c10::impl::tls_local_dispatch_key_set().included_ - c10::default_included_set).empty();
}

}  // namespace

at::Tensor draw_mask(const at::Tensor& like, double chance) {
  const bool is_plain = like.is_cpu() && like.scalar_type() == at::kBool && like.is_contiguous() &&
                        !at::isTensorSubclassLike(like) && !is_mode_or_transform_active();
  if (is_plain && chance > 0 && chance < 1) {
    static const bool is_alike = torch_draws_alike();
    if (is_alike) return draw_in_blocks(like, chance, at::detail::getDefaultCPUGenerator());
  }
  return at::bernoulli(like, chance);
}

}  // namespace plait::pytorch
