#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "apps/cli/measure/trial.hpp"
#include "plait/plait.hpp"

namespace plait {

/// Memory that peers on this host read in place.
inline Arena shared_arena(const Runtime& runtime, std::size_t bytes) {
  const auto allocate = [&] {
    const auto memory = std::make_shared<SharedMemory>(runtime.allocate(bytes));
    return std::shared_ptr<std::byte>(memory, static_cast<std::byte*>(memory->data()));
  };
  return {allocate(), allocate()};
}

inline DeviceArena device_arena(const Runtime& runtime, const std::string& device,
                                std::size_t bytes) {
  const std::array memory{runtime.allocate_on(device, bytes), runtime.allocate_on(device, bytes)};
  return {memory[0], memory[1], [runtime](ConstBuffer from, Buffer to) { runtime.copy(from, to); }};
}

/// Plait's public API as the `Group` that `measure` drives.
class PlaitGroup {
 public:
  static constexpr Placement in_place = Placement::in_place;

  /// `how` is for the calls of trials.
  explicit PlaitGroup(Communicator& world, const CallOptions& how = {})
      : world_(&world), how_(how) {}

  void barrier() { world_->barrier(); }
  double maximum(double value) { return reduce(value, Op::max); }
  double total(double value) { return reduce(value, Op::sum); }

  template <class Use>
  void with_call(const Trial& trial, Use use) {
    Communicator& world = *world_;
    const Workload& work = trial.workload();
    const ConstBuffer in = trial.input();
    const Buffer out = trial.output();
    const Blocks blocks{trial.layout().blocks};
    if (!work.collective) {
      const std::array sends{Send{in, work.next_rank()}};
      const std::array receives{Receive{out, work.previous_rank()}};
      return use([&] { world.batch_send_receive(sends, receives, how_); });
    }
    switch (*work.collective) {
      case Collective::all_reduce:
        return use([&] { world.all_reduce(in, out, work.op, how_); });
      case Collective::reduce:
        return use([&] { world.reduce(in, out, work.op, work.root, how_); });
      case Collective::broadcast:
        return use(
            [&, buffer = trial.broadcast_buffer()] { world.broadcast(buffer, work.root, how_); });
      case Collective::reduce_scatter:
        return use([&] { world.reduce_scatter(in, out, work.op, how_); });
      case Collective::reduce_scatter_v:
        return use([&] { world.reduce_scatter_v(in, blocks, out, work.op, how_); });
      case Collective::all_gather:
        return use([&] { world.all_gather(in, out, how_); });
      case Collective::all_gather_v:
        return use([&] { world.all_gather_v(in, out, blocks, how_); });
      case Collective::gather:
        return use([&] { world.gather(in, out, work.root, how_); });
      case Collective::scatter:
        return use([&] { world.scatter(in, out, work.root, how_); });
      case Collective::all_to_all:
        return use([&] { world.all_to_all(in, out, how_); });
      case Collective::all_to_all_v: {
        const std::size_t ranks = work.ranks;
        const Blocks sent{blocks.counts.subspan(work.rank * ranks, ranks)};
        std::vector<std::size_t> received;
        for (const Layout::Piece& piece : trial.layout().output) received.push_back(piece.count);
        return use([&] { world.all_to_all_v(in, sent, out, Blocks{received}, how_); });
      }
      case Collective::all_to_all_vc:
        return use([&] { world.all_to_all_vc(in, out, blocks.counts, how_); });
      case Collective::barrier:
      case Collective::split:
      case Collective::dispatch:
      case Collective::combine:
        return use([&] { world.barrier(how_); });
    }
  }

 private:
  double reduce(double value, Op op) {
    const std::span one(&value, 1);
    world_->all_reduce(one, one, op);
    return value;
  }

  Communicator* world_;
  CallOptions how_;
};

}  // namespace plait
