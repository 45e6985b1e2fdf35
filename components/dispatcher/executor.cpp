// A round starts with the steps that wait for nothing. The executor tries each ready step in turn;
// one runs when all its incoming frames are there and all its outgoing links have room, and then
// makes its successors ready. Incoming frames are read where they are, and results are written
// straight into outgoing frames, so a step is one pass over its bytes.

#include "components/dispatcher/executor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "components/dispatcher/cache_policy.hpp"
#include "components/dispatcher/coded_link.hpp"
#include "components/dispatcher/program.hpp"
#include "interfaces/collective/limits.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

using Port = Program::Port;
using Step = Program::Step;

class Executor final : public Executable {
 public:
  Executor(const Plan& plan, Binding binding, Device& device)
      : program_(plan),
        move_(device.inline_move(binding.type, binding.op)),
        element_shift_(std::countr_zero(size_of(binding.type))),
        divisor_(binding.op == Op::avg ? binding.group->size() : 1),
        parts_(plan.parts),
        segment_bytes_(plan.segment_bytes),
        policy_(cache_policy_of(device.profile())),
        ready_(plan.tasks.size()),
        sources_(program_.widest_step),
        destinations_(program_.widest_step),
        peers_(peers_of(plan)),
        coded_peers_(plan.coded_peers),
        binding_(std::move(binding)) {
    links_.reserve(peers_.size());
    if (binding_.codec)
      coder_ = std::make_unique<Coder>(binding_.codec, binding_.type, segment_bytes_);
    for (Program::Place& slot : std::span(program_.places).subspan(program_.slice_count)) {
      slot.address =
          reinterpret_cast<std::uintptr_t>(binding_.scratch.get()) + (slot.block * segment_bytes_);
    }
  }

  Progress start(const Call& call) override {
    signature_ = call.signature;
    if (coder_) coder_->begin_call(signature_);
    const std::size_t all_bytes = place_slices(call);
    streaming_ = all_bytes >= policy_.streams_from;
    prefetching_ = all_bytes >= policy_.prefetches_from;
    if (longest_bytes_ >= least_run_bytes && all_bytes < policy_.offers_runs_below) announce_runs();
    offset_ = 0;
    begin_round();
    return step();
  }

  Progress step() override {
    if (links_.size() != peers_.size() && !find_links()) return Progress::blocked;
    if (revoked_by_ >= 0) return Progress::blocked;
    const bool advanced = run_ready_steps();
    if (advanced || !flushed_) flush();
    if (ready_count_ == 0 && revoked_by_ < 0) {
      if (longest_bytes_ - offset_ <= segment_bytes_)
        return flushed_ ? Progress::done : Progress::blocked;
      offset_ += segment_bytes_;
      begin_round();
      return Progress::advanced;
    }
    return advanced ? Progress::advanced : Progress::blocked;
  }

  void request_wake(Obstacles& obstacles) override;

  void cancel() noexcept override {
    for (Link* link : links_) link->close();
  }

 private:
  /// A part is a whole number of cache lines, so that ranks do not share a line of a shared buffer.
  /// Returns the bytes of all slices.
  std::size_t place_slices(const Call& call) {
    longest_bytes_ = 0;
    std::size_t all_bytes = 0;
    for (Program::Place& slice : std::span(program_.places).first(program_.slice_count)) {
      const BlockLayout& layout = slice.kind == Operand::Kind::input ? call.input : call.output;
      slice.block_count = layout.count_of(slice.block);
      slice.bytes = slice.block_count << element_shift_;
      slice.address = reinterpret_cast<std::uintptr_t>(layout.base) +
                      (layout.offset_of(slice.block) << element_shift_);
      if (parts_ > 1) {
        const std::size_t lines = (slice.bytes + 63) / 64;
        const std::size_t part_bytes = (lines + parts_ - 1) / parts_ * 64;
        const std::size_t start = std::min(slice.part * part_bytes, slice.bytes);
        slice.address += start;
        slice.bytes = std::min(part_bytes, slice.bytes - start);
      }
      longest_bytes_ = std::max(longest_bytes_, slice.bytes);
      all_bytes += slice.bytes;
    }
    return all_bytes;
  }

  [[gnu::noinline]] void announce_runs() {
    if (reduces(signature_.collective()) || links_.size() != peers_.size()) return;
    for (const auto& [port, slice, is_cheap] : program_.outgoing_runs) {
      if (!is_cheap || policy_.offers_cheap_runs)
        port->link->will_send({slice->at(0), slice->bytes});
    }
    for (const auto& [port, slice, is_cheap] : program_.incoming_runs) {
      port->link->will_receive(signature_.of_block(slice->block_count),
                               {slice->at(0), slice->bytes});
    }
  }

  [[gnu::noinline]] bool find_links() {
    while (links_.size() < peers_.size()) {
      const int peer = peers_[links_.size()];
      Link* link = binding_.group->link(Lane::collective, peer);
      if (link == nullptr) return false;
      if (binding_.wrap_link) link = binding_.wrap_link(*link, peer);
      const bool is_coded = coder_ && std::ranges::count(coded_peers_, peer) > 0;
      links_.push_back(is_coded ? &coder_->wrap(*link) : link);
    }
    for (Port& port : program_.ports) {
      if (port.place == nullptr)
        port.link = links_[std::ranges::lower_bound(peers_, port.peer) - peers_.begin()];
    }
    return true;
  }

  void begin_round() {
    ready_count_ = 0;
    for (Step* root : program_.roots) ready_[ready_count_++] = root;
  }

  /// Each step enters `ready_` once a round, so there is always room at its end.
  bool run_ready_steps() {
    std::size_t end = ready_count_;
    std::size_t kept = 0;
    for (std::size_t i = 0; i < end; ++i) {
      Step& step = *ready_[i];
      if (!run(step)) {
        ready_[kept++] = &step;
        continue;
      }
      for (Step* next : step.successors) {
        if (--next->waiting_for != 0) continue;
        next->waiting_for = next->predecessors;
        ready_[end++] = next;
      }
    }
    ready_count_ = kept;
    return kept != end;
  }

  [[nodiscard]] bool is_skipped(const Step& step) const {
    return offset_ != 0 && offset_ >= step.extent->bytes;
  }
  [[nodiscard]] std::size_t bytes_of(const Step& step) const {
    return std::min(segment_bytes_, step.extent->bytes - offset_);
  }

  bool run(Step& step) {
    if (is_skipped(step)) return true;
    const std::size_t bytes = bytes_of(step);
    const Signature signature = signature_.of_block(step.extent->block_count);
    Move move{.sources = sources_.data(),
              .destinations = destinations_.data(),
              .bytes = bytes,
              .divisor = step.completes ? divisor_ : 1,
              .streaming = streaming_ && step.may_stream};
    if (prefetching_ && step.ahead != nullptr && offset_ + segment_bytes_ < step.ahead->bytes)
      move.ahead = step.ahead->at(offset_ + segment_bytes_);

    for (const Port& port : step.sources) {
      Frame frame;
      if (port.link == nullptr) {
        frame.data = port.place->at(offset_);
      } else if (!port.link->peek(frame)) {
        return false;
      } else if (frame.signature != signature || frame.bytes != bytes) {
        refuse(port, signature, frame);
      }
      sources_[move.source_count++] = frame.data;
    }
    for (const Port* lender : step.lenders) {
      if (!lender->link->returned(lender->ticket)) return false;
    }
    const std::byte* home = bytes >= Link::least_in_place_bytes && step.home != nullptr
                                ? step.home->at(offset_)
                                : nullptr;
    for (Port& port : step.destinations) {
      std::byte* destination =
          port.link == nullptr ? port.place->at(offset_) : port.link->reserve(bytes);
      if (port.link != nullptr) {
        if (destination == nullptr) return false;
        port.in_place = home != nullptr && port.link->sends_in_place(home, bytes, step.may_lend);
        if (port.in_place) continue;
      }
      destinations_[move.destination_count++] = destination;
    }

    if (bytes != 0 && move.destination_count != 0) move_(move);
    if (coder_ && step.completes) round_results(move);

    // Releasing comes first, so that nothing is passed on from a loan that was taken back.
    for (const Port& port : step.sources) {
      if (port.link != nullptr && !port.link->release()) revoked_by_ = port.peer;
    }
    if (revoked_by_ >= 0) return false;
    for (Port& port : step.destinations) {
      if (port.link == nullptr) continue;
      if (port.in_place) {
        port.ticket = port.link->send_in_place({signature, home, bytes});
      } else {
        port.link->commit(signature, bytes);
      }
    }
    return true;
  }

  [[gnu::noinline]] void round_results(const Move& move) {
    for (std::byte* result : std::span(move.destinations, move.destination_count))
      coder_->round({result, move.bytes});
  }

  void flush() {
    flushed_ = true;
    for (Link* link : links_) flushed_ = link->flush() && flushed_;
  }

  [[noreturn, gnu::noinline]] void refuse(const Port& port, const Signature& signature,
                                          const Frame& frame) const {
    const Group& group = *binding_.group;
    if (frame.signature == signature && coder_) {
      throw Error(ErrorKind::internal,
                  fmt::format("on group \"{}\", the codec decodes {} bytes, which is not what rank "
                              "{} encoded for {}",
                              group.name(), frame.bytes, port.peer, describe(signature)));
    }
    if (frame.signature == signature) {
      throw Error(ErrorKind::internal,
                  fmt::format("on group \"{}\", ranks {} and {} have different plans for {}",
                              group.name(), group.rank(), port.peer, describe(signature)));
    }
    // The frame may be left over from an earlier call, which this rank made differently.
    const Signature own = frame.signature.number == signature.number
                              ? signature
                              : group.calls().find(frame.signature.number).value_or(signature);
    throw Error(
        ErrorKind::mismatch,
        fmt::format("on group \"{}\", {}", group.name(),
                    describe_mismatch(group.rank(), own == frame.signature ? signature : own,
                                      port.peer, frame.signature)));
  }

  Program program_;
  MoveKernel move_;
  int element_shift_;
  std::uint32_t divisor_;
  std::uint32_t parts_;
  std::size_t segment_bytes_;
  CachePolicy policy_;
  std::unique_ptr<Coder> coder_;

  // The call under way.
  Signature signature_;
  std::size_t longest_bytes_ = 0;
  std::size_t offset_ = 0;  // Of this round's segment in each slice.
  bool streaming_ = false;
  bool prefetching_ = false;
  bool flushed_ = true;
  int revoked_by_ = -1;  // A peer that took back a loan while we read it. The call can only fail.
  std::size_t ready_count_ = 0;
  std::vector<Step*> ready_;
  std::vector<const std::byte*> sources_;
  std::vector<std::byte*> destinations_;

  std::vector<int> peers_;
  std::vector<int> coded_peers_;
  std::vector<Link*> links_;  // Of the first peers, as far as they are open.
  Binding binding_;
};

void Executor::request_wake(Obstacles& obstacles) {
  if (links_.size() != peers_.size() && !find_links()) {
    for (const int peer : peers_) obstacles.await_opening(*binding_.group, Lane::collective, peer);
    return;
  }
  if (revoked_by_ >= 0) {
    obstacles.gone = revoked_by_;
    return;
  }
  for (const Step* step : std::span(ready_).first(ready_count_)) {
    if (is_skipped(*step)) continue;
    Frame frame;
    for (const Port& port : step->sources) {
      if (port.link != nullptr)
        obstacles.await(*port.link, port.peer, [&] { return port.link->peek(frame); });
    }
    for (const Port* port : step->lenders) {
      obstacles.await(*port->link, port->peer, [&] { return port->link->returned(port->ticket); });
    }
    for (const Port& port : step->destinations) {
      if (port.link == nullptr) continue;
      obstacles.await(*port.link, port.peer,
                      [&] { return port.link->reserve(bytes_of(*step)) != nullptr; });
    }
  }
  for (std::size_t i = 0; i < links_.size() && !flushed_; ++i) {
    obstacles.await(*links_[i], peers_[i], [&] { return links_[i]->flush(); });
  }
}

}  // namespace

std::shared_ptr<Executable> bind_plan(const Plan& plan, Binding binding, Device& device) {
  return std::make_shared<Executor>(plan, std::move(binding), device);
}

}  // namespace plait
