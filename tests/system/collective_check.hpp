#pragma once

// Makes one collective call and checks every byte of its buffers against a plain reference.

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string>
#include <vector>

#include "interfaces/collective/vocabulary.hpp"
#include "tests/system/collective_model.hpp"
#include "tests/system/harness.hpp"

namespace plait {

using Counts = std::vector<std::size_t>;

/// Elements between guard bytes, and a record of what all those bytes should hold.
class WatchedBuffer {
 public:
  WatchedBuffer(const Runtime& runtime, const Case& call, std::size_t count, bool shared)
      : runtime_(runtime),
        type_(call.type),
        start_(guard_bytes + call.misalignment),
        expected_(start_ + count * size_of(type_) + guard_bytes, std::byte{0xA5}),
        shared_(shared ? runtime.allocate(expected_.size()) : SharedMemory()),
        private_(shared ? 0 : expected_.size()),
        actual_(shared ? shared_.as<std::byte>() : std::span(private_)) {
    if (call.device != nullptr && !shared)
      on_device_ = runtime.allocate_on(call.device, actual_.size());
  }

  Buffer part(std::size_t first, std::size_t count) {
    auto* start = on_device_ ? static_cast<std::byte*>(on_device_->data()) : actual_.data();
    return {start + at(first), count, type_, ForeignType::none,
            on_device_ ? on_device_->device() : DeviceId::cpu};
  }

  /// The record, from this element on.
  std::span<std::byte> expected(std::size_t first) {
    return std::span(expected_).subspan(at(first));
  }

  /// Makes the buffer hold what the record says.
  void fill() {
    std::memcpy(actual_.data(), expected_.data(), actual_.size());
    if (on_device_) runtime_.copy(all_on_host(), on_device_->buffer(DataType::uint8));
  }

  /// The first wrong element; outside the buffer for a guard byte.
  [[nodiscard]] std::optional<std::ptrdiff_t> first_wrong() const {
    if (on_device_) runtime_.copy(on_device_->buffer(DataType::uint8), all_on_host());
    if (std::memcmp(actual_.data(), expected_.data(), actual_.size()) == 0) return std::nullopt;
    const auto byte = std::ranges::mismatch(actual_, expected_).in1 - actual_.begin() -
                      static_cast<std::ptrdiff_t>(start_);
    return byte < 0 ? -1 : byte / static_cast<std::ptrdiff_t>(size_of(type_));
  }

 private:
  static constexpr std::size_t guard_bytes = 64;

  [[nodiscard]] std::size_t at(std::size_t index) const { return start_ + index * size_of(type_); }

  [[nodiscard]] Buffer all_on_host() const {
    return {actual_.data(), actual_.size(), DataType::uint8};
  }

  const Runtime& runtime_;
  DataType type_;
  std::size_t start_;
  std::vector<std::byte> expected_;
  SharedMemory shared_;
  std::vector<std::byte> private_;
  std::span<std::byte> actual_;
  std::optional<DeviceMemory> on_device_;
};

class CollectiveCheck {
 public:
  CollectiveCheck(Rank& self, const Case& call)
      : self_(self), call_(call), model_(call, self.rank, self.size) {}

  void run() {
    const std::size_t inputs = model_.input_count();
    const std::size_t outputs = model_.output_count();
    const bool in_place = call_.in_place || call_.collective == broadcast;
    WatchedBuffer first(self_.runtime, call_, in_place ? std::max(inputs, outputs) : inputs,
                        call_.shared_input);
    WatchedBuffer second(self_.runtime, call_, in_place ? 0 : outputs, call_.shared_output);
    WatchedBuffer& target = in_place ? first : second;
    const std::size_t input_at =
        in_place && inputs < outputs && !model_.exchanges() ? model_.output_offset(self_.rank) : 0;
    const std::size_t output_at =
        in_place && outputs < inputs ? model_.input_offset(0, self_.rank) : 0;
    model_.write_input(first.expected(input_at));
    first.fill();
    second.fill();
    model_.write_output(target.expected(output_at));

    submit(first.part(input_at, inputs), target.part(output_at, outputs)).wait();

    EXPECT_EQ(first.first_wrong(), std::nullopt) << "in the input of " << describe();
    EXPECT_EQ(second.first_wrong(), std::nullopt) << "in the output of " << describe();
  }

 private:
  using enum Collective;

  Event submit(Buffer input, Buffer output) {
    Communicator& world = self_.world;
    Counts sent;
    Counts received;
    Counts matrix;
    for (int from = 0; from < self_.size; ++from) {
      sent.push_back(model_.flow(self_.rank, from));
      received.push_back(model_.flow(from, self_.rank));
      for (int to = 0; to < self_.size; ++to) matrix.push_back(model_.flow(from, to));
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
  CollectiveModel model_;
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
