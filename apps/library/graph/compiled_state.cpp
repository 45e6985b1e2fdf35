#include "apps/library/graph/compiled_state.hpp"

#include "apps/library/graph/graph_state.hpp"
#include "apps/library/graph/team_run.hpp"
#include "apps/library/runtime_core.hpp"
#include "platform/formats/gradient_profile.hpp"
#include "platform/threads/waiting.hpp"

namespace plait::detail {

CompiledState::CompiledState(const Runtime& runtime, const Graph& given,
                             const CompileOptions& options, const Splits& tuned,
                             std::filesystem::path profile_folder)
    : runtime_(runtime),
      graph_(run_passes(*Access::core(runtime), given, options, tuned)),
      prepared_(prepare(*Access::core(runtime), graph_, options)),
      ports_(*graph_),
      team_(options.team),
      team_seats_(team_ ? prepared_.executable->vacate_seats() : 0),
      profile_folder_(std::move(profile_folder)) {
  if (Tracer* tracer = Access::core(runtime)->tracer())
    tracer->record({share_label({.track = "graphs", .name = "compiled"}), tracer->now()});
  if (!options.tuning) return;
  const auto shaped = with_shapes(Access::state(given));
  timer_.emplace(*shaped, prepared_.ready_times);
  summarize_gradients(*shaped, options.tuning_folder);
}

void CompiledState::run(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs) {
  Scheduler& scheduler = Access::core(runtime_)->threads();
  const std::int64_t batch = ports_.check(inputs, outputs);
  const std::scoped_lock lock(mutex_);
  const int spins = prepared_.is_crowded ? 0 : spins_with_own_core;
  prepared_.executable->start(batch, inputs, outputs);
  const auto lead = [&] { drive(*prepared_.executable, scheduler, spins); };
  if (team_seats_ > 1) {
    run_with_team(team_, team_seats_, *prepared_.executable, scheduler, std::cref(lead));
  } else {
    lead();
  }
  if (timer_) timer_->note_run();
  if (!timer_ || profile_folder_.empty()) return;
  for (const ir::GradientList& list : timer_->measured())
    write_profile(profile_folder_, list.gradients);
}

}  // namespace plait::detail
