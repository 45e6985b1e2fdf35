#pragma once

// Makes one collective call and checks every byte of its buffers against a plain reference.

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string>
#include <vector>

#include "interfaces/vocabulary.hpp"
#include "tests/platform/move_reference.hpp"
#include "tests/system/harness.hpp"

namespace plait {

using reference::Bits;
using Counts = std::vector<std::size_t>;

/// Integers use all their bits. Floats have both signs and full fractions, so that a sum shows its
/// order and each rounding.
inline Bits scattered_element(DataType type, int rank, std::size_t index) {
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

struct Case {
  Collective collective = Collective::all_reduce;
  /// Of one block; the uneven collectives take 0, 1 or 2 times as many, by rank.
  std::size_t count = 0;
  DataType type = DataType::int32;
  Op op = Op::sum;
  int root = 0;
  bool in_place = false;
  bool shared_input = false;
  bool shared_output = false;
  std::size_t misalignment = 0;
  Stream* stream = nullptr;
  Bits (*element)(DataType type, int rank, std::size_t index) = scattered_element;
};

/// Elements between guard bytes, and a record of what all those bytes should hold.
class WatchedBuffer {
 public:
  WatchedBuffer(const Runtime& runtime, const Case& call, std::size_t count, bool shared)
      : type_(call.type),
        start_(guard_bytes + call.misalignment),
        expected_(start_ + count * size_of(type_) + guard_bytes, std::byte{0xA5}),
        shared_(shared ? runtime.allocate(expected_.size()) : SharedMemory()),
        private_(shared ? 0 : expected_.size()),
        actual_(shared ? shared_.as<std::byte>() : std::span(private_)) {
    std::ranges::copy(expected_, actual_.begin());
  }

  Buffer part(std::size_t first, std::size_t count) { return {&actual_[at(first)], count, type_}; }

  void set(std::size_t index, Bits bits) {
    std::memcpy(&actual_[at(index)], &bits, size_of(type_));
    expect(index, bits);
  }
  void expect(std::size_t index, Bits bits) {
    std::memcpy(&expected_[at(index)], &bits, size_of(type_));
  }

  /// The first wrong element; outside the buffer for a guard byte.
  [[nodiscard]] std::optional<std::ptrdiff_t> first_wrong() const {
    if (std::memcmp(actual_.data(), expected_.data(), actual_.size()) == 0) return std::nullopt;
    const auto byte = std::ranges::mismatch(actual_, expected_).in1 - actual_.begin() -
                      static_cast<std::ptrdiff_t>(start_);
    return byte < 0 ? -1 : byte / static_cast<std::ptrdiff_t>(size_of(type_));
  }

 private:
  static constexpr std::size_t guard_bytes = 64;

  [[nodiscard]] std::size_t at(std::size_t index) const { return start_ + index * size_of(type_); }

  DataType type_;
  std::size_t start_;
  std::vector<std::byte> expected_;
  SharedMemory shared_;
  std::vector<std::byte> private_;
  std::span<std::byte> actual_;
};

/// Every collective is described by which part of each input reaches each rank.
class CollectiveCheck {
 public:
  CollectiveCheck(Rank& self, const Case& call) : self_(self), call_(call) {}

  void run() {
    const std::size_t inputs = input_count(self_.rank);
    const std::size_t outputs = output_count();
    const bool in_place = call_.in_place || call_.collective == broadcast;
    WatchedBuffer first(self_.runtime, call_, in_place ? std::max(inputs, outputs) : inputs,
                        call_.shared_input);
    WatchedBuffer second(self_.runtime, call_, in_place ? 0 : outputs, call_.shared_output);
    WatchedBuffer& target = in_place ? first : second;
    const std::size_t input_at =
        in_place && inputs < outputs && !exchanges() ? output_offset(self_.rank) : 0;
    const std::size_t output_at = in_place && outputs < inputs ? input_offset(0, self_.rank) : 0;
    for (std::size_t i = 0; i < inputs; ++i) first.set(input_at + i, element(self_.rank, i));
    expect_output(target, output_at);

    submit(first.part(input_at, inputs), target.part(output_at, outputs)).wait();

    EXPECT_EQ(first.first_wrong(), std::nullopt) << "in the input of " << describe();
    EXPECT_EQ(second.first_wrong(), std::nullopt) << "in the output of " << describe();
  }

 private:
  using enum Collective;

  [[nodiscard]] bool is(std::initializer_list<Collective> list) const {
    return std::ranges::count(list, call_.collective) != 0;
  }
  [[nodiscard]] bool exchanges() const { return is({all_to_all, all_to_all_v, all_to_all_vc}); }
  [[nodiscard]] bool cuts_input() const {
    return exchanges() || is({reduce_scatter, reduce_scatter_v, scatter});
  }
  [[nodiscard]] Bits element(int rank, std::size_t index) const {
    return call_.element(call_.type, rank, index);
  }

  /// How many elements go from one rank to another.
  [[nodiscard]] std::size_t flow(int from, int to) const {
    if (is({broadcast, scatter}) && from != call_.root) return 0;
    if (is({reduce, gather}) && to != call_.root) return 0;
    if (is({reduce_scatter_v})) return call_.count * ((to + 2) % 3);
    if (is({all_gather_v})) return call_.count * ((from + 2) % 3);
    if (is({all_to_all_v, all_to_all_vc}))
      return call_.count * ((from + (call_.in_place ? 1 : 2) * to + 1) % 3);
    return call_.count;
  }
  [[nodiscard]] std::size_t input_offset(int from, int to) const {
    if (is({scatter})) from = call_.root;
    std::size_t offset = 0;
    for (int rank = 0; cuts_input() && rank < to; ++rank) offset += flow(from, rank);
    return offset;
  }
  [[nodiscard]] std::size_t output_offset(int from) const {
    std::size_t offset = 0;
    for (int rank = 0; rank < from; ++rank) offset += flow(rank, self_.rank);
    return offset;
  }
  [[nodiscard]] std::size_t input_count(int rank) const {
    if (is({broadcast})) return call_.count;
    if (is({scatter}) && rank != call_.root) return 0;
    return cuts_input() ? input_offset(rank, self_.size) : flow(rank, call_.root);
  }
  [[nodiscard]] std::size_t output_count() const {
    return reduces(call_.collective) ? flow(0, self_.rank) : output_offset(self_.size);
  }

  void expect_output(WatchedBuffer& target, std::size_t at) const {
    if (reduces(call_.collective)) {
      std::vector<Bits> column(self_.size);
      const std::size_t offset = input_offset(0, self_.rank);
      for (std::size_t i = 0, count = output_count(); i < count; ++i) {
        for (int from = 0; from < self_.size; ++from) column[from] = element(from, offset + i);
        target.expect(at + i, reference::reduce(call_.type, call_.op, column, self_.size));
      }
      return;
    }
    for (int from = 0; from < self_.size; ++from) {
      const std::size_t offset = input_offset(from, self_.rank);
      for (std::size_t i = 0, count = flow(from, self_.rank); i < count; ++i)
        target.expect(at++, element(from, offset + i));
    }
  }

  Event submit(Buffer input, Buffer output) {
    Communicator& world = self_.world;
    Counts sent;
    Counts received;
    Counts matrix;
    for (int from = 0; from < self_.size; ++from) {
      sent.push_back(flow(self_.rank, from));
      received.push_back(flow(from, self_.rank));
      for (int to = 0; to < self_.size; ++to) matrix.push_back(flow(from, to));
    }
    CallOptions how;
    how.stream = call_.stream;
    switch (call_.collective) {
      case all_reduce:
        return world.all_reduce(input, output, call_.op, how);
      case reduce:
        return world.reduce(input, output, call_.op, call_.root, how);
      case broadcast:
        return world.broadcast(output, call_.root, how);
      case reduce_scatter:
        return world.reduce_scatter(input, output, call_.op, how);
      case reduce_scatter_v:
        return world.reduce_scatter_v(input, {sent}, output, call_.op, how);
      case all_gather:
        return world.all_gather(input, output, how);
      case all_gather_v:
        return world.all_gather_v(input, output, {received}, how);
      case gather:
        return world.gather(input, output, call_.root, how);
      case scatter:
        return world.scatter(input, output, call_.root, how);
      case all_to_all:
        return world.all_to_all(input, output, how);
      case all_to_all_v:
        return world.all_to_all_v(input, {sent}, output, {received}, how);
      case all_to_all_vc:
        return world.all_to_all_vc(input, output, matrix, how);
      default:
        return world.barrier(how);
    }
  }

  [[nodiscard]] std::string describe() const {
    return (testing::Message() << name_of(call_.collective) << " of " << call_.count << ' '
                               << name_of(call_.type) << ", " << name_of(call_.op) << ", root "
                               << call_.root << (call_.in_place ? ", in place" : "")
                               << (call_.shared_input ? ", shared input" : "")
                               << (call_.shared_output ? ", shared output" : "") << ", by "
                               << self_.world.last_algorithm() << " on " << self_.size << " ranks")
        .GetString();
  }

  Rank& self_;
  Case call_;
};

inline void check(Rank& self, const Case& call) { CollectiveCheck(self, call).run(); }

inline constexpr std::array collectives_with_data{
    Collective::all_reduce,     Collective::reduce,           Collective::broadcast,
    Collective::reduce_scatter, Collective::reduce_scatter_v, Collective::all_gather,
    Collective::all_gather_v,   Collective::gather,           Collective::scatter,
    Collective::all_to_all,     Collective::all_to_all_v,     Collective::all_to_all_vc};

/// Checks the case for each collective, in place and not, and with a root that moves.
inline void check_every_collective(Rank& self, Case call) {
  for (const Collective collective : collectives_with_data) {
    for (const bool in_place : {false, true}) {
      call.collective = collective;
      call.in_place = in_place;
      call.root = (call.root + 1) % self.size;
      check(self, call);
    }
  }
}

}  // namespace plait
