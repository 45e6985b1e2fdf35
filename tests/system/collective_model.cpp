#include "tests/system/collective_model.hpp"

#include <algorithm>
#include <bit>
#include <vector>

namespace plait {
namespace {

/// Byte by byte, since the sanitizers would intercept a `memcpy` for each element.
void append(std::span<std::byte>& bytes, DataType type, Bits bits) {
  const std::size_t size = size_of(type);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>(bits >> (8 * i));
  bytes = bytes.subspan(size);
}

}  // namespace

Bits scattered_element(DataType type, int rank, std::size_t index) {
  Bits bits = (index * 64 + rank + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits ^= bits >> 27U;
  const double real = static_cast<double>(static_cast<std::int64_t>(bits)) / 0x1.8p61;
  if (type == DataType::fp64) return std::bit_cast<Bits>(real);
  if (type == DataType::fp32) return std::bit_cast<std::uint32_t>(static_cast<float>(real));
  if (type == DataType::fp16) return reference::fp16.encode(static_cast<float>(real));
  if (type == DataType::bf16) return reference::bf16.encode(static_cast<float>(real));
  return bits >> (64 - 8 * size_of(type));
}

bool CollectiveModel::is(std::initializer_list<Collective> list) const {
  return std::ranges::count(list, call_.collective) != 0;
}

bool CollectiveModel::exchanges() const { return is({all_to_all, all_to_all_v, all_to_all_vc}); }

bool CollectiveModel::cuts_input() const {
  return exchanges() || is({reduce_scatter, reduce_scatter_v, scatter});
}

Bits CollectiveModel::element(int rank, std::size_t index) const {
  return call_.element(call_.type, rank, index);
}

std::size_t CollectiveModel::flow(int from, int to) const {
  if (is({broadcast, scatter}) && from != call_.root) return 0;
  if (is({reduce, gather}) && to != call_.root) return 0;
  if (is({reduce_scatter_v})) return call_.count * ((to + 2) % 3);
  if (is({all_gather_v})) return call_.count * ((from + 2) % 3);
  if (is({all_to_all_v, all_to_all_vc}))
    return call_.count * ((from + (call_.in_place ? 1 : 2) * to + 1) % 3);
  return call_.count;
}

std::size_t CollectiveModel::input_offset(int from, int to) const {
  if (is({scatter})) from = call_.root;
  std::size_t offset = 0;
  for (int rank = 0; cuts_input() && rank < to; ++rank) offset += flow(from, rank);
  return offset;
}

std::size_t CollectiveModel::output_offset(int from) const {
  std::size_t offset = 0;
  for (int rank = 0; rank < from; ++rank) offset += flow(rank, rank_);
  return offset;
}

std::size_t CollectiveModel::input_count() const {
  if (is({broadcast})) return call_.count;
  if (is({scatter}) && rank_ != call_.root) return 0;
  return cuts_input() ? input_offset(rank_, size_) : flow(rank_, call_.root);
}

std::size_t CollectiveModel::output_count() const {
  return reduces(call_.collective) ? flow(0, rank_) : output_offset(size_);
}

void CollectiveModel::write_input(std::span<std::byte> bytes) const {
  for (std::size_t i = 0, count = input_count(); i < count; ++i)
    append(bytes, call_.type, element(rank_, i));
}

// Flattened, or the linker would choose another file's sanitized copy of the reference.
[[gnu::flatten]] void CollectiveModel::write_output(std::span<std::byte> bytes) const {
  if (reduces(call_.collective)) {
    std::vector<Bits> column(size_);
    const std::size_t offset = input_offset(0, rank_);
    for (std::size_t i = 0, count = output_count(); i < count; ++i) {
      for (int from = 0; from < size_; ++from) column[from] = element(from, offset + i);
      append(bytes, call_.type, reference::reduce(call_.type, call_.op, column, size_));
    }
    return;
  }
  for (int from = 0; from < size_; ++from) {
    const std::size_t offset = input_offset(from, rank_);
    for (std::size_t i = 0, count = flow(from, rank_); i < count; ++i)
      append(bytes, call_.type, element(from, offset + i));
  }
}

}  // namespace plait
