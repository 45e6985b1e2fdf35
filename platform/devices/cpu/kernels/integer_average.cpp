#include "platform/devices/cpu/kernels/integer_average.hpp"

#include <cstring>
#include <span>
#include <type_traits>

namespace plait {
namespace {

/// Holds the sum of 2^32 values of `T`.
template <class T>
using Total = std::conditional_t<std::is_signed_v<T>,
                                 std::conditional_t<sizeof(T) == 8, __int128_t, std::int64_t>,
                                 std::conditional_t<sizeof(T) == 8, __uint128_t, std::uint64_t>>;

}  // namespace

template <class T>
void integer_average(const Move& move) {
  const std::span sources(move.sources, move.source_count);
  const std::span destinations(move.destinations, move.destination_count);
  for (std::size_t offset = 0; offset < move.bytes; offset += sizeof(T)) {
    Total<T> total = 0;
    for (const std::byte* source : sources) {
      T value;
      std::memcpy(&value, source + offset, sizeof(T));
      total += value;
    }
    const auto mean = static_cast<T>(total / move.divisor);
    for (std::byte* destination : destinations) std::memcpy(destination + offset, &mean, sizeof(T));
  }
}

template void integer_average<std::int8_t>(const Move&);
template void integer_average<std::int16_t>(const Move&);
template void integer_average<std::int32_t>(const Move&);
template void integer_average<std::int64_t>(const Move&);
template void integer_average<std::uint8_t>(const Move&);
template void integer_average<std::uint16_t>(const Move&);
template void integer_average<std::uint32_t>(const Move&);
template void integer_average<std::uint64_t>(const Move&);

}  // namespace plait
