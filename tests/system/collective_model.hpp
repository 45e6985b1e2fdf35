#pragma once

// What a collective call is given and must give, worked out one element at a time.

#include <initializer_list>
#include <span>

#include "apps/kit/conformance/move_reference.hpp"
#include "interfaces/collective/vocabulary.hpp"

namespace plait {

class Stream;
using reference::Bits;

/// Integers use all their bits. Floats have both signs and full fractions, so that a sum shows its
/// order and each rounding.
Bits scattered_element(DataType type, int rank, std::size_t index);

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
  /// Whose memory holds the buffers that are not shared. By default they are on the heap.
  const char* device = nullptr;
  Bits (*element)(DataType type, int rank, std::size_t index) = scattered_element;
};

/// One rank's side of a call. Every collective is described by which part of each input reaches
/// each rank.
class CollectiveModel {
 public:
  CollectiveModel(const Case& call, int rank, int size) : call_(call), rank_(rank), size_(size) {}

  [[nodiscard]] bool exchanges() const;
  /// How many elements go from one rank to another.
  [[nodiscard]] std::size_t flow(int from, int to) const;
  [[nodiscard]] std::size_t input_offset(int from, int to) const;
  [[nodiscard]] std::size_t output_offset(int from) const;
  [[nodiscard]] std::size_t input_count() const;
  [[nodiscard]] std::size_t output_count() const;

  void write_input(std::span<std::byte> bytes) const;
  void write_output(std::span<std::byte> bytes) const;

 private:
  using enum Collective;

  [[nodiscard]] bool is(std::initializer_list<Collective> list) const;
  [[nodiscard]] bool cuts_input() const;
  [[nodiscard]] Bits element(int rank, std::size_t index) const;

  Case call_;
  int rank_;
  int size_;
};

}  // namespace plait
