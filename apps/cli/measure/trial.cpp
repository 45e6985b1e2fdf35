#include "apps/cli/measure/trial.hpp"

#include <limits>
#include <new>
#include <span>

namespace plait {
namespace {

std::span<std::byte> bytes_of(Buffer buffer) {
  return {static_cast<std::byte*>(buffer.data), buffer.count * size_of(buffer.type)};
}

std::shared_ptr<std::byte> allocate_pages(std::size_t bytes) {
  constexpr std::align_val_t page{4096};
  return {static_cast<std::byte*>(operator new(bytes, page)),
          [](std::byte* memory) { operator delete(memory, page); }};
}

/// The buffer that lies in `memory` as this one does behind `start`.
Buffer mirrored(Buffer buffer, const std::byte* start, const DeviceMemory& memory) {
  buffer.data =
      static_cast<std::byte*>(memory.data()) + (static_cast<std::byte*>(buffer.data) - start);
  buffer.device = memory.device();
  return buffer;
}

}  // namespace

Arena private_arena(std::size_t bytes) { return {allocate_pages(bytes), allocate_pages(bytes)}; }

template <class Visit>
void Trial::for_each_piece(Visit visit) const {
  std::span<std::byte> rest = bytes_of(output_);
  for (const Layout::Piece& piece : layout_.output) {
    const std::size_t bytes = piece.count * size_of(workload_.type);
    visit(rest.first(bytes), piece.source, shift_ + piece.first);
    rest = rest.subspan(bytes);
  }
}

Trial::Trial(const Workload& workload, Pattern& pattern, const Arena& arena, std::size_t bytes,
             Placement placement)
    : workload_(workload),
      pattern_(&pattern),
      in_place_(placement != Placement::apart),
      layout_(lay_out(workload, bytes / size_of(workload.type), in_place_)),
      shift_(bytes * 37 + (in_place_ ? 5003 : 0)),
      input_(arena.input.get(), layout_.input_count, workload.type),
      output_(arena.output.get(), layout_.output_count(), workload.type) {
  if (in_place_) {
    input_.data = arena.output.get() + layout_.input_offset * size_of(workload.type);
  }
  if (placement == Placement::in_place) {
    output_.data = arena.output.get() + layout_.output_offset * size_of(workload.type);
  }
  call_input_ = input_;
  call_output_ = output_;
  if (const auto& device = arena.device) {
    call_input_ = in_place_ ? mirrored(input_, arena.output.get(), device->output)
                            : mirrored(input_, arena.input.get(), device->input);
    call_output_ = mirrored(output_, arena.output.get(), device->output);
    copy_ = device->copy;
  }
  reset();
}

void Trial::reset() const {
  for_each_piece([&](std::span<std::byte> memory, int source, std::size_t first) {
    pattern_->spoil(memory, source, first);
  });
  copy(output_, call_output_);
  refill();
}

void Trial::copy(ConstBuffer from, Buffer to) const {
  if (copy_) copy_(from, to);
}

Buffer Trial::output_on_host() const {
  copy(call_output_, output_);
  return output_;
}

std::size_t Trial::safe_repeats() const {
  return in_place_ ? pattern_->safe_repeats() : std::numeric_limits<std::size_t>::max();
}

void Trial::refill() const {
  pattern_->fill(bytes_of(input_), workload_.rank, shift_);
  copy(input_, call_input_);
}

std::size_t Trial::count_wrong() const {
  if (!in_place_) copy(call_input_, input_);
  copy(call_output_, output_);
  std::size_t wrong =
      in_place_ ? 0 : pattern_->count_wrong(bytes_of(input_), workload_.rank, shift_);
  for_each_piece([&](std::span<std::byte> memory, int source, std::size_t first) {
    wrong += pattern_->count_wrong(memory, source, first);
  });
  return wrong;
}

}  // namespace plait
