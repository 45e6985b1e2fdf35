// A plugin with a lossy algorithm: Plait's ring, on whose links fp32 travels as bf16.
//
//     plait bench all_reduce --transport tcp --plugin ./libhalf_ring.so --algo half_ring

#include <cstdint>
#include <cstring>
#include <plait/plugin.hpp>

namespace {

class HighHalves final : public plait::Codec {
 public:
  [[nodiscard]] bool takes(plait::DataType type) const override {
    return type == plait::DataType::fp32;
  }

  std::size_t encode(plait::DataType /*type*/, std::span<const std::byte> plain,
                     std::span<std::byte> room) const override {
    for (std::size_t i = 0; i < plain.size() / 4; ++i) {
      std::uint32_t bits = 0;
      std::memcpy(&bits, &plain[4 * i], 4);
      const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
      const auto half = static_cast<std::uint16_t>(is_nan ? 0x7fc0U : (bits + 0x8000U) >> 16U);
      std::memcpy(&room[2 * i], &half, 2);
    }
    return plain.size() / 2;
  }

  std::size_t decode(plait::DataType /*type*/, std::span<const std::byte> encoded,
                     std::span<std::byte> room) const override {
    const std::size_t count = std::min(encoded.size() / 2, room.size() / 4);
    for (std::size_t i = 0; i < count; ++i) {
      std::uint16_t half = 0;
      std::memcpy(&half, &encoded[2 * i], 2);
      const std::uint32_t bits = std::uint32_t{half} << 16U;
      std::memcpy(&room[4 * i], &bits, 4);
    }
    return 4 * count;
  }
};

class HalfRing final : public plait::Algorithm {
 public:
  explicit HalfRing(std::shared_ptr<const Algorithm> ring) : ring_(std::move(ring)) {}

  [[nodiscard]] std::string_view name() const override { return "half_ring"; }
  [[nodiscard]] std::shared_ptr<const plait::Codec> codec() const override {
    return std::make_shared<HighHalves>();
  }

  void reduce_scatter(plait::Stage& stage) const override { ring_->reduce_scatter(stage); }
  void all_gather(plait::Stage& stage) const override { ring_->all_gather(stage); }

 private:
  std::shared_ptr<const Algorithm> ring_;
};

}  // namespace

PLAIT_PLUGIN(registry) { registry.add(std::make_shared<HalfRing>(registry.algorithms()["ring"])); }
