#include "platform/devices/cuda/launches.hpp"

#include <kj/common.h>

#include <algorithm>
#include <bit>

#include "platform/devices/cuda/cuda_program.hpp"

namespace plait::cuda {
namespace {

/// A caller's allocator mostly goes round a few sets of addresses.
constexpr std::size_t most_remembered_lists = 8;

void issue(const Commands& commands, std::byte* scratch, StreamHandle stream) {
  std::span words(commands.words);
  for (const Commands::Command& command : commands.list) {
    if (command.plan) {
      const auto at = [&](std::size_t i) { return std::bit_cast<void*>(words[i]); };
      command.plan->launch(at(0), at(1), at(2), scratch, stream);
    } else {
      command.function->launch(command.blocks, command.threads,
                               std::as_bytes(words.first(command.words)), stream);
    }
    words = words.subspan(command.words);
  }
}

}  // namespace

struct Launches::State {
  /// A list that has been issued. It gets its graph when it comes again.
  struct Remembered {
    Commands commands;
    std::byte* scratch = nullptr;
    std::shared_ptr<ExecutableGraphState> graph = {};
    std::uint64_t last_use = 0;
  };

  void fill_in(FaultRecord& faults, std::byte* scratch) {
    std::span words(commands.words);
    for (const Commands::Command& command : commands.list) {
      if (command.function != nullptr) {
        words[0] = address_of(&faults);
        words[1] = address_of(scratch);
      }
      words = words.subspan(command.words);
    }
  }

  std::shared_ptr<ExecutableGraphState> capture(const Card::Scope& scope, std::byte* scratch) {
    if (!capturing) capturing = workshop->card->make_stream();
    GraphHandle graph = nullptr;
    const auto destroy = kj::defer([&] {
      if (graph != nullptr) scope->destroy_graph.attempt(graph);
    });
    scope->begin_capture(capturing.get(), relaxed_capture);
    try {
      issue(commands, scratch, capturing.get());
    } catch (...) {
      scope->end_capture.attempt(capturing.get(), &graph);
      throw;
    }
    scope->end_capture(capturing.get(), &graph);
    ExecutableGraph made = nullptr;
    scope->instantiate_graph(&made, graph, 0);
    return workshop->card->own(made, [](const Card::Scope& calls, ExecutableGraph held) {
      calls->destroy_executable_graph.attempt(held);
    });
  }

  void issue_or_replay(const Card::Scope& scope, std::byte* scratch, StreamHandle stream) {
    const auto known = std::ranges::find_if(remembered, [&](const Remembered& entry) {
      return entry.scratch == scratch && entry.commands == commands;
    });
    if (known == remembered.end()) {
      issue(commands, scratch, stream);
      Remembered& entry = *std::ranges::min_element(remembered, {}, &Remembered::last_use);
      entry.commands = commands;
      entry.scratch = scratch;
      entry.graph = nullptr;
      entry.last_use = ++uses;
      return;
    }
    known->last_use = ++uses;
    if (!known->graph) known->graph = capture(scope, scratch);
    scope->launch_graph(known->graph.get(), stream);
  }

  std::shared_ptr<Workshop> workshop;
  Commands commands = {};
  std::vector<std::int64_t> registers = {};
  FaultRecord* record = nullptr;
  std::shared_ptr<StreamState> capturing = {};
  std::array<Remembered, most_remembered_lists> remembered = {};
  std::uint64_t uses = 0;
};

Launches::Launches(std::shared_ptr<Workshop> workshop)
    : state_(std::make_unique<State>(State{std::move(workshop)})) {}

Launches::~Launches() {
  Workshop& workshop = *state_->workshop;
  if (state_->record != nullptr && workshop.card->birthplace.is_here())
    workshop.faults.give_back(*state_->record);
}

void Launches::add(const KernelLaunch& launch) {
  static_cast<const CudaProgram*>(launch.program)
      ->add_to(state_->commands, launch, state_->registers);
}

std::size_t Launches::size() const { return state_->commands.list.size(); }

void Launches::flush(StreamHandle stream, bool is_detached) {
  if (size() == 0) return;
  State& state = *state_;
  Faults& faults = state.workshop->faults;
  Card& card = *state.workshop->card;
  const Card::Scope scope(card);
  std::byte* scratch = nullptr;
  const auto end = kj::defer([&] {
    card.give_back(scratch, stream);
    clear();
  });
  scratch = card.borrow(state.commands.scratch_bytes, stream);
  if (!is_detached && state.record == nullptr) state.record = &faults.take_record();
  state.fill_in(is_detached ? faults.detached() : *state.record, scratch);
  int is_captured = 0;
  if (state.commands.list.size() > 1) scope->capture_status(stream, &is_captured);
  if (state.commands.list.size() == 1 || is_captured != 0)
    return issue(state.commands, scratch, stream);
  state.issue_or_replay(scope, scratch, stream);
}

void Launches::clear() noexcept {
  state_->commands.list.clear();
  state_->commands.words.clear();
  state_->commands.scratch_bytes = 0;
}

bool Launches::has_fault() const {
  return state_->record != nullptr && Faults::is_written(*state_->record);
}

void Launches::throw_fault() {
  if (state_->record != nullptr) state_->workshop->faults.report(*state_->record);
}

void Launches::drop_fault() noexcept {
  if (state_->record != nullptr) Faults::clear(*state_->record);
}

}  // namespace plait::cuda
