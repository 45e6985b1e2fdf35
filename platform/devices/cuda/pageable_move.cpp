#include "platform/devices/cuda/pageable_move.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace plait::cuda {

PageableMove::Flags PageableMove::find_pageable(const Move& move) {
  Flags pageable;
  for (std::size_t i = 0; i < move.source_count + move.destination_count && move.bytes != 0; ++i) {
    const std::byte* operand =
        i < move.source_count ? move.sources[i] : move.destinations[i - move.source_count];
    int attribute = pointer_memory_type;
    int type = 0;
    void* value = &type;
    driver().pointer_attributes(1, &attribute, &value, address_of(operand));
    pageable[i] = type != card_memory && type != host_memory;
  }
  return pageable;
}

PageableMove::PageableMove(DataType type, Op op, const Move& move, Flags pageable, Means means)
    : type_(type),
      op_(op),
      whole_(move),
      pageable_(pageable),
      means_(means),
      most_piece_bytes_(std::bit_floor(pinned_bytes / pageable.count())) {
  for (std::size_t i = 0; i < move.source_count; ++i)
    operands_[i] = const_cast<std::byte*>(move.sources[i]);
  std::copy_n(move.destinations, move.destination_count, &operands_[move.source_count]);
}

Progress PageableMove::step(Moves& moves) {
  if (piece_bytes_ != 0) {
    const Result result = driver().query_event.attempt(means_.event);
    if (result == not_ready) return Progress::blocked;
    if (result != 0) throw_driver_error(driver().query_event.symbol, result);
    for (std::size_t i = whole_.source_count; i < whole_.source_count + whole_.destination_count;
         ++i) {
      if (pageable_[i]) std::memcpy(operands_[i] + offset_, place_of(i), piece_bytes_);
    }
    offset_ += piece_bytes_;
    if (offset_ == whole_.bytes) return Progress::done;
  }
  begin_piece(moves);
  return Progress::advanced;
}

void PageableMove::begin_piece(Moves& moves) {
  piece_bytes_ = std::min(most_piece_bytes_, whole_.bytes - offset_);
  std::array<std::byte*, Moves::most_operands> places{};
  for (std::size_t i = 0; i < whole_.source_count + whole_.destination_count; ++i) {
    places[i] = place_of(i);
    if (pageable_[i] && i < whole_.source_count)
      std::memcpy(places[i], operands_[i] + offset_, piece_bytes_);
  }
  Move piece = whole_;
  piece.sources = places.data();
  piece.destinations = &places[whole_.source_count];
  piece.bytes = piece_bytes_;
  moves.put(means_.stream, type_, op_, piece);
  driver().record_event(means_.event, means_.stream);
}

std::byte* PageableMove::place_of(std::size_t operand) const {
  if (!pageable_[operand]) return operands_[operand] + offset_;
  const std::size_t before = (pageable_ << (pageable_.size() - operand)).count();
  return means_.pinned + (before * most_piece_bytes_);
}

}  // namespace plait::cuda
